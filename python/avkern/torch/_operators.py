"""Each entry of the op table as an operator in `torch.ops.avkern`, for compilers and tracers.

    sepconv(Tensor input, Tensor vertical, Tensor horizontal, int compensated,
            str? host_device, int keep_layout=0) -> Tensor
    sepconv_backward(Tensor input, Tensor vertical, Tensor horizontal, Tensor grad_output,
                     int compensated, bool[] wanted, str? host_device,
                     int keep_layout=0) -> Tensor[]

A backward returns just the gradients that are wanted. Exported programs hold these calls, so a
schema may only gain arguments that have defaults, after `host_device`.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from avkern._table import ANY_SHAPE, DATA, OPS, PARAMETER, Inputs, Op, Scalars
from avkern.torch import _compute

library = torch.library.Library("avkern", "DEF")

# The strides of some outputs follow an input's, so a compiler must not reorder that input.
_TAGS = (torch.Tag.pt2_compliant_tag, torch.Tag.needs_fixed_stride_order)


def _schema(op: Op) -> str:
    sources = [size for output in op.outputs for size in output.sizes or ()]
    sizes = {op.first_choice + size.choice for size in sources if size.choice >= 0}
    scalars = tuple(
        f"{'SymInt' if i in sizes else 'int' if is_integer else 'float'} {name}"
        + "=0" * (i in op.late)
        for i, (name, is_integer) in enumerate(op.scalars)
    )
    inputs = tuple(f"Tensor{'?' * x.is_optional} {x.name}{'=None' * x.is_late}" for x in op.inputs)
    wanted: Any = "bool[] wanted" if op.has_optional_outputs else None
    arguments = ", ".join(joined(op, inputs, scalars, wanted, "str? host_device"))
    return f"({arguments}) -> Tensor{'[]' if wanted else ''}"


def joined(
    op: Op, inputs: Inputs, scalars: Scalars, wanted: Sequence[bool] | None, host_device: str | None
) -> Inputs:
    """The reverse of `split`."""
    options = (host_device,) if wanted is None else (wanted, host_device)
    early, late = ([scalars[i] for i in places] for places in (op.early, op.late))
    return (*inputs[: op.early_inputs], *early, *options, *late, *inputs[op.early_inputs :])


def split(op: Op, arguments: Inputs) -> tuple[Inputs, Scalars, Sequence[bool] | None, str | None]:
    """An operator's arguments, which may lack the defaults, as `_compute.compute` takes them."""
    rest, scalars = iter(arguments[op.early_inputs :]), [0] * len(op.scalars)
    for i in op.early:
        scalars[i] = next(rest)
    wanted, host_device = next(rest) if op.has_optional_outputs else None, next(rest)
    for i in op.late:
        scalars[i] = next(rest, 0)
    late = [next(rest, None) for _ in op.inputs[op.early_inputs :]]
    return (*arguments[: op.early_inputs], *late), tuple(scalars), wanted, host_device


def operator_of(op: Op) -> Callable[..., Any]:
    return getattr(torch.ops.avkern, op.name).default  # type: ignore[no-any-return]


def promoted(op: Op, inputs: Inputs) -> Inputs:
    """Autocast's rule: data takes its widest type, and a parameter of a third type float32."""
    types = [
        x.dtype
        for operand, x in zip(op.inputs, inputs, strict=True)
        if x is not None and operand.type_rule == DATA
    ]
    widest = functools.reduce(torch.promote_types, types)

    def cast(rule: int, x: Any) -> Any:
        if x is None or x.dtype == widest or not x.is_floating_point():
            return x
        return x.to(widest) if rule == DATA else x.float() if rule == PARAMETER else x

    return tuple(cast(operand.type_rule, x) for operand, x in zip(op.inputs, inputs, strict=True))


def _check_devices(op: Op, inputs: Inputs) -> None:
    for index, x in enumerate(inputs):
        if x is not None and x.device != inputs[0].device:
            raise op.two_devices(index, x.device, inputs[0].device)


def _check_ranks(op: Op, inputs: Inputs) -> None:
    """Enough to give the outputs a shape. The library checks the rest when the call runs."""
    for operand, x in zip(op.inputs, inputs, strict=True):
        sizes = operand.shape.split()
        if x is not None and operand.shape != ANY_SHAPE and x.ndim != len(sizes):
            raise ValueError(
                f"{op.name}: {operand.name} has shape {list(x.shape)}, "
                f"expected [{', '.join(sizes)}]"
            )


def _kernel(op: Op, *arguments: Any) -> Any:
    call = split(op, arguments)
    _check_devices(op, call[0])
    ordinal = _compute.ORDINALS[arguments[0].device]
    if ordinal is None:
        return _compute.through_host(op, *call)
    return _compute.compute(op, *call, ordinal)


def _fake(op: Op, *arguments: Any) -> Any:
    inputs, scalars, wanted, _ = split(op, arguments)
    _check_devices(op, inputs)
    _check_ranks(op, inputs)
    return _compute.allocate(op, inputs, scalars, wanted)[0]


def _autocast(op: Op, kind: str, *arguments: Any) -> Any:
    inputs, scalars, wanted, host_device = split(op, arguments)
    with torch.autocast(kind, enabled=False):
        return operator_of(op)(*joined(op, promoted(op, inputs), scalars, wanted, host_device))


def _define(op: Op) -> None:
    name = f"avkern::{op.name}"
    torch.library.define(name, _schema(op), lib=library, tags=_TAGS)
    library.impl(op.name, functools.partial(_kernel, op), "CompositeExplicitAutograd")
    torch.library.register_fake(name, functools.partial(_fake, op), lib=library)
    for kind in ("cpu", "cuda", "xpu", "mps"):
        key = f"Autocast{kind.upper()}"
        if hasattr(torch.DispatchKey, key):
            library.impl(op.name, functools.partial(_autocast, op, kind), key)


for _op in OPS.values():
    _define(_op)
