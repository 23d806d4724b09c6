"""Writes cases.txt from the PyTorch definitions in float64: python tests/golden/generate.py

A case is a line "op spec", then one line "operand values..." for each operand, then a blank line.
"""

import pathlib
import sys

import torch

HERE = pathlib.Path(__file__).parent
sys.path.insert(0, str(HERE.parent))
import definitions

lines = []


def draw(*shape, scale=1.0, step=1 / 64):
    """Short decimals. A coarse step makes ties."""
    return (torch.randn(shape, dtype=torch.float64) * scale / step).round() * step


def write(op, spec, **operands):
    lines.append(f"{op} {spec}")
    for name, tensor in operands.items():
        lines.append(" ".join([name, *(f"{value:.15g}" for value in tensor.flatten().tolist())]))
    lines.append("")


def both(op, spec, inputs, wrt, backward_reads=None, **scalars):
    """A forward case and its backward."""
    leaves = {name: t.clone().requires_grad_(name in wrt) for name, t in inputs.items()}
    output = getattr(definitions, op)(*leaves.values(), **scalars)
    write(op, spec, **inputs, output=output)
    grad = draw(*output.shape)
    gradients = torch.autograd.grad(output, [leaves[name] for name in wrt], grad)
    read = inputs if backward_reads is None else {name: inputs[name] for name in backward_reads}
    named = {f"grad_{name}": g for name, g in zip(wrt, gradients, strict=True)}
    write(f"{op}_backward", spec, **read, grad_output=grad, **named)


def sepconv():
    inputs = {
        "input": draw(2, 2, 5, 7),
        "vertical": draw(2, 3, 2, 3),
        "horizontal": draw(2, 4, 2, 3),
    }
    both("sepconv", "N=2 C=2 H=2 W=3 I=3 J=4 margin=1", inputs, list(inputs))


def volumes():
    for op in ("costvol", "correlation"):
        for radius, height in ((1, 4), (4, 2)):
            inputs = {name: draw(1, 2, height, 3, step=1) for name in ("one", "two")}
            both(op, f"C=2 H={height} W=3 radius={radius}", inputs, list(inputs), radius=radius)


def snake():
    op = "alias_free_snake"
    for length in (1, 2, 5, 14):
        inputs = {"input": draw(2, 2, length), "alpha": draw(2), "beta": draw(2)}
        filters = {"up": draw(12, scale=0.3), "down": draw(12, scale=0.3)}
        both(op, f"N=2 C=2 T={length}", inputs | filters, list(inputs))
    plain = {"input": draw(1, 2, 9), "alpha": torch.tensor([-0.75, 1.5], dtype=torch.float64)}
    for linear in (0, 1):
        spec = f"C=2 T=9 beta=0 up=0 down=0 linear_scale={linear}"
        both(op, spec, plain, list(plain), logscale=not linear)


def balancer():
    scales = torch.tensor([[0.2], [1], [3], [0], [0], [1]], dtype=torch.float64)
    shifts = torch.tensor([[0.25], [0], [-2], [0], [0.5], [1e4]], dtype=torch.float64)
    names = ("min_mean", "max_mean", "min_rms", "max_rms")
    for limits in ((-0.3, 0.3, 0.6, 1.5), (0.3, -0.3, 1.5, 0.6)):
        x, grad = draw(2, 6, 4) * scales + shifts, draw(2, 6, 4)
        settings = " ".join(f"{name}={value}" for name, value in zip(names, limits, strict=True))
        result = definitions.balancer_backward(x, grad, *limits, 0.04, 1)
        spec = f"shape=2x6x4 channel_dim=1 {settings}"
        write("balancer_backward", spec, input=x, grad_output=grad, grad_input=result)


def denoise():
    inputs = {"latent": draw(2, 3), "noise": draw(2, 3)}
    for alpha in (0, 0.3):
        both("denoise_step", f"shape=2x3 alpha={alpha}", inputs, list(inputs), [], alpha=alpha)
    batched = inputs | {"batch_alpha": torch.tensor([0.25, 0.875], dtype=torch.float64)}
    both("denoise_step", "shape=2x3 alpha=0 batch_alpha=1", batched, list(inputs), ["batch_alpha"])


def softsplat():
    for mode, eps in ((0, 0), (1, 0), (2, 1), (3, 2), (3, 0)):
        inputs = {"input": draw(1, 2, 3, 4), "flow": draw(1, 2, 3, 4, step=1 / 4)}
        inputs["flow"][0, :, 1, 1:3] = torch.tensor([[torch.nan, 1e30], [0, 0]])
        if mode >= 2:
            inputs["metric"] = draw(1, 1, 3, 4) + 1
        names = {
            "mode": ("sum", "avg", "linear", "soft")[mode],
            "eps": ("add", "zero", "clip")[eps],
        }
        spec = f"C=2 H=3 W=4 mode={mode} eps={eps} metric={int(mode >= 2)}"
        both("softsplat", spec, inputs, list(inputs), **names)


def adacof():
    inputs = {"input": draw(1, 2, 4, 5), "weight": draw(1, 4, 2, 3)}
    inputs |= {name: draw(1, 4, 2, 3, scale=2, step=1 / 4) for name in ("offset_y", "offset_x")}
    both("adacof", "C=2 H=2 W=3 side=2 dilation=2", inputs, list(inputs), dilation=2)


def distance_transform():
    mask = torch.stack([(draw(5, 7) > 1).double(), draw(5, 7, scale=0.5), draw(5, 7) * 0])
    write(
        "distance_transform", "N=3 H=5 W=7", mask=mask, output=definitions.distance_transform(mask)
    )


if __name__ == "__main__":
    torch.manual_seed(0)
    for add in (sepconv, volumes, snake, balancer, denoise, softsplat, adacof, distance_transform):
        add()
    (HERE / "cases.txt").write_text("\n".join(lines) + "\n")
