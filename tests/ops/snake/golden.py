import torch

from goldens import both, draw, write
from ops import definitions


def cases():
    inputs = {"input": draw(2, 2, 5), "alpha": draw(2), "beta": draw(2)}
    for linear in (0, 1):
        both("snake", f"N=2 C=2 T=5 linear_scale={linear}", inputs, inputs, logscale=not linear)
    x, alpha, bias = draw(1, 2, 3), draw(2), torch.tensor([0.5, -2.0], dtype=torch.float64)
    output = definitions.snake(x, alpha, bias=bias)
    write("snake", "C=2 T=3 beta=0 bias=1", input=x, alpha=alpha, bias=bias, output=output)
