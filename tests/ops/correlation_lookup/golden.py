import torch

from goldens import draw, write
from ops import definitions


def cases():
    inputs = {"one": draw(1, 2, 2, 4), "coords": draw(1, 2, 2, 4, step=1 / 4) + 1}
    inputs |= {"level0": draw(1, 2, 2, 4), "level1": draw(1, 2, 1, 2)}
    one, coords, *pyramid = leaves = [x.clone().requires_grad_() for x in inputs.values()]
    output = definitions.correlation_lookup(one, pyramid, coords, 1)
    grad, spec = draw(*output.shape), "C=2 H=2 W=4 radius=1"
    gradients = zip(inputs, torch.autograd.grad(output, leaves, grad), strict=True)
    named = {f"grad_{name}": x for name, x in gradients}
    write("correlation_lookup", spec, **inputs, output=output)
    write("correlation_lookup_backward", spec, **inputs, grad_output=grad, **named)
