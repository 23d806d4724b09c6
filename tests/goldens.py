"""Writes tests/ops/<op>/golden.txt from the PyTorch definitions in float64.

    python tests/goldens.py [FOLDER...]

Each folder's golden.py has `cases()`, which calls `both` or `write`. A case is a line "op spec",
then one line "operand values..." for each operand, then a blank line.
"""

import pathlib
import runpy
import sys

import torch

from ops import definitions

OPS = pathlib.Path(__file__).parent / "ops"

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


def main():
    for folder in [OPS / name for name in sys.argv[1:]] or sorted(OPS.glob("[a-z]*/")):
        torch.manual_seed(0)
        lines.clear()
        runpy.run_path(str(folder / "golden.py"))["cases"]()
        (folder / "golden.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    sys.modules["goldens"] = sys.modules[__name__]  # so that the cases write to these `lines`
    main()
