import torch

from goldens import draw, write
from ops import definitions


def cases():
    scales = torch.tensor([[0.2], [1], [3], [0], [0], [1]], dtype=torch.float64)
    shifts = torch.tensor([[0.25], [0], [-2], [0], [0.5], [1e4]], dtype=torch.float64)
    names = ("min_mean", "max_mean", "min_rms", "max_rms")
    for limits in ((-0.3, 0.3, 0.6, 1.5), (0.3, -0.3, 1.5, 0.6)):
        x, grad = draw(2, 6, 4) * scales + shifts, draw(2, 6, 4)
        settings = " ".join(f"{name}={value}" for name, value in zip(names, limits, strict=True))
        result = definitions.balancer_backward(x, grad, *limits, 0.04, 1)
        spec = f"shape=2x6x4 channel_dim=1 {settings}"
        write("balancer_backward", spec, input=x, grad_output=grad, grad_input=result)
