"""Calls on PyTorch tensors, and their gradients.

A trip through the dispatcher to a Python kernel takes longer than many of the kernels do. So a call
on ordinary tensors that nothing is tracing goes straight to the library, through `_Eager` if it
needs a gradient. Every other call goes to the operator, whose autograd is in `_transforms`. Both
differentiate with `save` and `Differentiable`.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.utils._device import DeviceContext

from avkern import _devices
from avkern._native import call_directly, locate
from avkern._table import BACKWARDS, HOST, Inputs, Op, Scalars
from avkern.torch import _operators
from avkern.torch._arguments import gathered, numbers
from avkern.torch._compute import ORDINALS, compute


def needs_autograd(inputs: Inputs) -> bool:
    if torch.is_grad_enabled():
        for x in inputs:
            if x is not None and x.requires_grad:
                return True
    return forward_ad._current_level >= 0  # so that a tangent raises, and is not dropped


def _only_default_device_watches(inputs: Inputs) -> bool:
    """torch.set_default_device passes every use of a tensor through Python, to no effect here."""
    return (
        torch._C._is_torch_function_mode_enabled()
        and torch._C._len_torch_function_stack() == 1
        and type(torch._C._get_function_stack_at(0)) is DeviceContext
        and {type(x) for x in inputs} <= {torch.Tensor, torch.nn.Parameter, type(None)}
    )


def call(
    op: Op,
    inputs: Inputs,
    scalars: Scalars,
    wanted: Sequence[bool] | None = None,
    host_device: str | None = None,
) -> Any:
    """What the op's operator would return."""
    if is_dynamo_compiling():
        return _call_operator(op, gathered(op, inputs), scalars, wanted, host_device)
    if wanted is None and forward_ad._current_level < 0:
        output = op.outputs[0]
        keeps_order = output.keeps_order or scalars[-1] == 1
        if not (keeps_order and output.sizes):
            result = call_directly(op.index, keeps_order, inputs, scalars, False)
            if result is not None:
                return result
    ordinal = locate(inputs)
    if ordinal is None:
        return _call_indirectly(op, inputs, scalars, wanted, host_device)
    if torch._C._is_any_autocast_enabled():
        inputs = _operators.promoted(op, inputs)
    try:
        if needs_autograd(inputs):
            return _Eager.apply(*inputs, (op, scalars, wanted, host_device, ordinal))
        return compute(op, inputs, scalars, wanted, host_device, ordinal)
    except TypeError:
        # Looking at the types beforehand would cost every call a microsecond.
        mended = gathered(op, inputs)
        if all(x is y for x, y in zip(inputs, mended, strict=True)):
            raise
    return call(op, mended, scalars, wanted, host_device)


def _call_indirectly(
    op: Op, inputs: Inputs, scalars: Scalars, wanted: Sequence[bool] | None, host_device: str | None
) -> Any:
    if _only_default_device_watches(inputs):
        with torch._C.DisableTorchFunction():
            return call(op, inputs, scalars, wanted, host_device)
    inputs = gathered(op, inputs)
    if locate(inputs) is not None:
        return call(op, inputs, scalars, wanted, host_device)
    return _call_operator(op, inputs, scalars, wanted, host_device)


def _call_operator(
    op: Op, inputs: Inputs, scalars: Scalars, wanted: Sequence[bool] | None, host_device: str | None
) -> Any:
    if host_device is None:
        host_device = _devices.chosen or None
    arguments = _operators.joined(op, inputs, numbers(op, scalars), wanted, host_device)
    return _operators.operator_of(op)(*arguments)


def save(op: Op, ctx: Any, inputs: Inputs, scalars: Scalars, host_device: str | None) -> None:
    ctx.op, ctx.scalars = op, scalars
    ctx.set_materialize_grads(False)
    ctx.host_device = _devices.chosen if host_device is None else host_device
    if backward := BACKWARDS.get(op.name):
        ctx.save_for_backward(*[None if at is None else inputs[at] for at in backward.reads])


def _alert_not_deterministic(what: str) -> None:
    """As PyTorch's own operators do."""
    if not torch.are_deterministic_algorithms_enabled():
        return
    message = f"{what} has no deterministic kernel, but torch.use_deterministic_algorithms is on"
    if not torch.is_deterministic_algorithms_warn_only_enabled():
        raise RuntimeError(message)
    warnings.warn(message, stacklevel=1)


def _runs_on_the_cpu(data: torch.Tensor, host_device: str) -> bool:
    if ORDINALS[data.device] not in (HOST, None):
        return False
    return _devices.open_for_host(host_device)[1].name == "cpu"


def _differentiate(ctx: Any, grad: Any) -> list[Any]:
    """The gradient of each of the op's inputs."""
    op: Op = ctx.op
    backward, reads, writes, places = BACKWARDS[op.name]
    needs = ctx.needs_input_grad
    for at, operand in enumerate(op.inputs):
        if needs[at] and at not in writes:
            raise NotImplementedError(f"{op.name} has no gradient for {operand.name}; detach it")
        is_unrepeatable = needs[at] and operand.name in op.unrepeatable
        if is_unrepeatable and not _runs_on_the_cpu(grad, ctx.host_device):
            _alert_not_deterministic(f"{op.name}'s gradient for its {operand.name}")

    saved = ctx.saved_tensors
    inputs = tuple(grad if at is None else saved[index] for index, at in enumerate(reads))
    deterministic = int(torch.are_deterministic_algorithms_enabled())
    scalars = tuple(deterministic if at is None else ctx.scalars[at] for at in places)
    wanted = [needs[at] for at in writes]
    with torch._C.DisableTorchFunctionSubclass():  # as in PyTorch's own backward functions
        results = iter(call(backward, inputs, scalars, wanted, ctx.host_device))
    gradients: list[Any] = [None] * len(op.inputs)
    for at in writes:
        if needs[at]:
            gradients[at] = next(results)
    return gradients


def _no_gradient(op: Op) -> NotImplementedError:
    if op.name.endswith("_backward"):
        return NotImplementedError(
            f"{op.name} cannot be differentiated; avkern has no second derivatives"
        )
    return NotImplementedError(
        f"{op.name} has no gradient; call it under torch.no_grad(), or detach its inputs"
    )


class Differentiable(torch.autograd.Function):
    """The derivatives of a function of an op's inputs and one more argument, which calls `save`."""

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        if all(grad is None for grad in grads):
            return (None,) * (len(ctx.op.inputs) + 1)
        if ctx.op.name not in BACKWARDS:
            raise _no_gradient(ctx.op)
        return *_differentiate(ctx, grads[0]), None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        raise NotImplementedError(
            f"{ctx.op.name} was given a tangent; avkern has no forward mode (jvp, jacfwd)"
        )


class _Eager(Differentiable):
    """Takes the op's inputs, and then a tuple of the rest of `compute`'s arguments."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Any:
        inputs, (op, scalars, wanted, host_device, ordinal) = arguments[:-1], arguments[-1]
        save(op, ctx, inputs, scalars, host_device)
        result = compute(op, inputs, scalars, wanted, host_device, ordinal)
        return result if wanted is None else tuple(result)
