"""Calls on PyTorch tensors, and their gradients.

A trip through the dispatcher to a Python kernel takes longer than many of the kernels do. So a call
on ordinary tensors that nothing is tracing goes straight to the library, through `_Eager` if it
needs a gradient. Every other call goes to the operator. Both share `_save` and `_differentiate`.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch._C import (
    _are_functorch_transforms_active,
    _get_tracing_state,
    _is_any_autocast_enabled,
    _len_torch_dispatch_stack,
)
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from avkern import _devices
from avkern._table import OPS, Inputs, Op, Scalars
from avkern.torch import _operators
from avkern.torch._compute import compute

_ORDINARY = (torch.Tensor, torch.nn.Parameter)


def _is_direct(op: Op, inputs: Inputs) -> bool:
    """Whether the inputs' memory holds their values, on one device, and no tracer is watching."""
    if (
        is_dynamo_compiling()
        or _len_torch_dispatch_stack()
        or _are_functorch_transforms_active()
        or _get_tracing_state()
    ):
        return False
    device = inputs[0].device
    for x in inputs:
        if x is not None and (type(x) not in _ORDINARY or x.device != device or x.is_neg()):
            return False
    return not inputs[0].is_meta


def _needs_autograd(inputs: Inputs) -> bool:
    if torch.is_grad_enabled():
        for x in inputs:
            if x is not None and x.requires_grad:
                return True
    return forward_ad._current_level >= 0  # so that a tangent raises, and is not dropped


def _gathered(op: Op, inputs: Inputs) -> Inputs:
    """The inputs, with small parameters that were left on the CPU moved to the data."""
    gathered = []
    for operand, is_small, x in zip(op.inputs, op.is_small, inputs):  # noqa: B905
        if not isinstance(x, torch.Tensor) and not (x is None and operand.is_optional):
            raise TypeError(
                f"{op.name}: {operand.name} is of type {type(x).__name__}, "
                f"expected a tensor like {op.inputs[0].name}"
            )
        moves = is_small and x is not None and x.device.type == "cpu"
        gathered.append(x.to(inputs[0].device) if moves else x)
    return tuple(gathered)


def call(
    op: Op,
    inputs: Inputs,
    scalars: Scalars,
    wanted: Sequence[bool] | None = None,
    host_device: str | None = None,
) -> Any:
    """What the op's operator would return."""
    if _is_direct(op, inputs):
        if _is_any_autocast_enabled():
            inputs = _operators.promoted(op, inputs)
        if _needs_autograd(inputs):
            return _Eager.apply(*inputs, (op, scalars, wanted, host_device))
        return _operators.returned(op, compute(op, inputs, scalars, wanted, host_device))
    if host_device is None:
        host_device = _devices.chosen or None
    options = (host_device,) if wanted is None else (wanted, host_device)
    return _operators.operator_of(op)(*_gathered(op, inputs), *scalars, *options)


@functools.cache
def _backward_of(op: Op) -> tuple[Op | None, list[int | None], list[int]]:
    """The op's backward, and which of the op's inputs each of that one's inputs and outputs is for.

    None stands for grad_output.
    """
    backward = OPS.get(f"{op.name}_backward")
    if not backward:
        return None, [], []
    position = {x.name: index for index, x in enumerate(op.inputs)}
    reads = [position.get(x.name) for x in backward.inputs]
    return backward, reads, [position[name.removeprefix("grad_")] for name in backward.output_names]


def _save(op: Op, ctx: Any, inputs: Inputs, scalars: Scalars, host_device: str | None) -> None:
    ctx.op, ctx.scalars = op, scalars
    ctx.host_device = _devices.chosen if host_device is None else host_device
    ctx.save_for_backward(*[None if at is None else inputs[at] for at in _backward_of(op)[1]])


def _differentiate(ctx: Any, grad: Any) -> list[Any]:
    """The gradient of each of the op's inputs."""
    op: Op = ctx.op
    backward, reads, writes = _backward_of(op)
    if not backward:
        raise NotImplementedError(f"{op.name} has no derivative: avkern's are of the first order")
    needs = ctx.needs_input_grad
    for at, operand in enumerate(op.inputs):
        if needs[at] and at not in writes:
            raise NotImplementedError(f"{op.name} has no gradient for {operand.name}; detach it")
    inputs = tuple(
        grad if at is None else x for at, x in zip(reads, ctx.saved_tensors, strict=True)
    )
    scalars = ctx.scalars[: len(backward.scalars)]
    results = iter(call(backward, inputs, scalars, [needs[at] for at in writes], ctx.host_device))
    gradients: list[Any] = [None] * len(op.inputs)
    for at in writes:
        if needs[at]:
            gradients[at] = next(results)
    return gradients


class _Eager(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Any:
        inputs, (op, scalars, wanted, host_device) = arguments[:-1], arguments[-1]
        _save(op, ctx, inputs, scalars, host_device)
        result = _operators.returned(op, compute(op, inputs, scalars, wanted, host_device))
        return result if wanted is None else tuple(result)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        return *_differentiate(ctx, grads[0]), None


def _register_autograd(op: Op) -> None:
    def setup_context(ctx: Any, inputs: Inputs, output: Any) -> None:
        tensors, scalars, _, host_device = _operators.split(op, inputs)
        ctx.other_count = len(inputs) - len(tensors)
        _save(op, ctx, tensors, scalars, host_device)

    def backward(ctx: Any, grad: Any) -> Any:
        return *_differentiate(ctx, grad), *[None] * ctx.other_count

    torch.library.register_autograd(f"avkern::{op.name}", backward, setup_context=setup_context)


for _op in OPS.values():
    _register_autograd(_op)


class _Balance(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, scalars: Scalars, host_device: str) -> torch.Tensor:
        ctx.scalars, ctx.host_device = scalars, host_device
        ctx.save_for_backward(x)
        return x.view_as(x)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        inputs = (ctx.saved_tensors[0], grads[0])
        return (
            call(OPS["balancer_backward"], inputs, ctx.scalars, None, ctx.host_device),
            None,
            None,
        )


def balance(x: torch.Tensor, scalars: Scalars) -> Any:
    if not -x.ndim <= scalars[-1] < x.ndim:
        raise ValueError(f"balance: channel_dim is {scalars[-1]}, but x has {x.ndim} dimensions")
    if not (x.requires_grad and torch.is_grad_enabled()):
        return x
    return _Balance.apply(x, scalars, _devices.chosen)


def as_floating(mask: torch.Tensor) -> torch.Tensor:
    """A mask as the library takes it, cut off from autograd."""
    if mask.requires_grad:
        return mask.detach()
    return mask if mask.is_floating_point() or mask.is_complex() else mask.float()


def per_item(values: torch.Tensor, batch: Any) -> torch.Tensor:
    """`values` as a vector, a single one repeated for each item of `batch`."""
    if values.ndim != 1:
        values = values.reshape(-1)
    return values.expand(batch.shape[0]) if values.shape[0] == 1 and batch.ndim else values


def is_deterministic() -> bool:
    return torch.are_deterministic_algorithms_enabled()
