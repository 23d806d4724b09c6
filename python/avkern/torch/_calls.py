"""Calls on PyTorch tensors, and their gradients.

A trip through the dispatcher to a Python kernel takes longer than many of the kernels do. So a call
on ordinary tensors that nothing is tracing goes straight to the library, through `_Eager` if it
needs a gradient. torch.func gets `_Transformed`, and every other call goes to the operator. All
three differentiate with `_save` and `_differentiate`.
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
from avkern._table import BACKWARDS, HOST, OPS, Inputs, Op, Scalars
from avkern.torch import _operators
from avkern.torch._compute import ORDINALS, compute


def _needs_autograd(inputs: Inputs) -> bool:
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


def _gathered(op: Op, inputs: Inputs) -> Inputs:
    """The inputs, with small parameters that were left on the CPU moved to the data."""
    gathered = []
    for index, x in enumerate(inputs):
        operand = op.inputs[index]
        if not isinstance(x, torch.Tensor) and not (x is None and operand.is_optional):
            raise TypeError(
                f"{op.name}: {operand.name} is of type {type(x).__name__}, "
                f"expected a tensor like {op.inputs[0].name}"
            )
        if op.is_small[index] and x is not None and x.device.type == "cpu":
            x = x.to(inputs[0].device)
        gathered.append(x)
    return tuple(gathered)


def call(
    op: Op,
    inputs: Inputs,
    scalars: Scalars,
    wanted: Sequence[bool] | None = None,
    host_device: str | None = None,
) -> Any:
    """What the op's operator would return."""
    if is_dynamo_compiling():
        return _call_operator(op, _gathered(op, inputs), scalars, wanted, host_device)
    if wanted is None and forward_ad._current_level < 0:
        result = call_directly(op.index, op.outputs[0].keeps_order, inputs, scalars)
        if result is not None:
            return result
    ordinal = locate(inputs)
    if ordinal is None:
        return _call_indirectly(op, inputs, scalars, wanted, host_device)
    if torch._C._is_any_autocast_enabled():
        inputs = _operators.promoted(op, inputs)
    if _needs_autograd(inputs):
        return _Eager.apply(*inputs, (op, scalars, wanted, host_device, ordinal))
    return compute(op, inputs, scalars, wanted, host_device, ordinal)


def _call_indirectly(
    op: Op, inputs: Inputs, scalars: Scalars, wanted: Sequence[bool] | None, host_device: str | None
) -> Any:
    if _only_default_device_watches(inputs):
        with torch._C.DisableTorchFunction():
            return call(op, inputs, scalars, wanted, host_device)
    inputs = _gathered(op, inputs)
    if locate(inputs) is not None:
        return call(op, inputs, scalars, wanted, host_device)
    if torch._C._are_functorch_transforms_active():
        return _Transformed.apply(*inputs, (op, scalars, wanted, host_device))
    return _call_operator(op, inputs, scalars, wanted, host_device)


def _call_operator(
    op: Op, inputs: Inputs, scalars: Scalars, wanted: Sequence[bool] | None, host_device: str | None
) -> Any:
    if host_device is None:
        host_device = _devices.chosen or None
    options = (host_device,) if wanted is None else (wanted, host_device)
    return _operators.operator_of(op)(*inputs, *scalars, *options)


def _save(op: Op, ctx: Any, inputs: Inputs, scalars: Scalars, host_device: str | None) -> None:
    ctx.op, ctx.scalars = op, scalars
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
    if op.name not in BACKWARDS:
        raise NotImplementedError(
            f"{op.name} cannot be differentiated; avkern has no second derivatives"
        )
    backward, reads, writes = BACKWARDS[op.name]
    needs = ctx.needs_input_grad
    for at, operand in enumerate(op.inputs):
        if needs[at] and at not in writes:
            raise NotImplementedError(f"{op.name} has no gradient for {operand.name}; detach it")
        is_unrepeatable = needs[at] and operand.name in op.unrepeatable
        if is_unrepeatable and not _runs_on_the_cpu(grad, ctx.host_device):
            _alert_not_deterministic(f"{op.name}'s gradient for its {operand.name}")

    saved = ctx.saved_tensors
    inputs = tuple(grad if at is None else saved[index] for index, at in enumerate(reads))
    scalars = ctx.scalars[: len(backward.scalars)]
    results = iter(call(backward, inputs, scalars, [needs[at] for at in writes], ctx.host_device))
    gradients: list[Any] = [None] * len(op.inputs)
    for at in writes:
        if needs[at]:
            gradients[at] = next(results)
    return gradients


class _Eager(torch.autograd.Function):
    """Takes the op's inputs, and then a tuple of the rest of `compute`'s arguments."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Any:
        inputs, (op, scalars, wanted, host_device, ordinal) = arguments[:-1], arguments[-1]
        _save(op, ctx, inputs, scalars, host_device)
        result = compute(op, inputs, scalars, wanted, host_device, ordinal)
        return result if wanted is None else tuple(result)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        return *_differentiate(ctx, grads[0]), None


class _Transformed(_Eager):
    """The same for `call`, in the form that torch.func needs, whose `apply` is much slower."""

    @staticmethod
    def forward(*arguments: Any) -> Any:
        op, scalars, wanted, host_device = arguments[-1]
        result = call(op, arguments[:-1], scalars, wanted, host_device)
        return result if wanted is None else tuple(result)

    @staticmethod
    def setup_context(ctx: Any, inputs: Inputs, output: Any) -> None:
        op, scalars, _, host_device = inputs[-1]
        _save(op, ctx, inputs[:-1], scalars, host_device)

    @staticmethod
    def vmap(info: Any, in_dims: Any, *arguments: Any) -> Any:
        """One call for each item."""
        mapped = list(zip(arguments[:-1], in_dims[:-1], strict=True))
        results = [
            _Transformed.apply(
                *[x if d is None else x.select(d, i) for x, d in mapped], arguments[-1]
            )
            for i in range(info.batch_size)
        ]
        if isinstance(results[0], tuple):
            return tuple(torch.stack(items) for items in zip(*results, strict=True)), 0
        return torch.stack(results), 0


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


class _Identity(torch.autograd.Function):
    """Not an operator, since one that returns its input would have to copy it."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, name: str, scalars: Scalars, host_device: str) -> Any:
        ctx.name_of_op, ctx.scalars, ctx.host_device = name, scalars, host_device
        ctx.save_for_backward(x)
        return x.view_as(x)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        op, inputs = OPS[ctx.name_of_op], (ctx.saved_tensors[0], grads[0])
        return call(op, inputs, ctx.scalars, None, ctx.host_device), None, None, None


def identity(x: torch.Tensor, backward: Op, scalars: Scalars) -> Any:
    """`x`, whose gradient is what `backward` makes of `x` and the gradient that arrives."""
    if not (x.requires_grad and torch.is_grad_enabled()):
        return x
    return _Identity.apply(x, backward.name, scalars, _devices.chosen)


def as_floating(mask: torch.Tensor) -> torch.Tensor:
    """A mask as the library takes it, cut off from autograd."""
    if mask.requires_grad:
        return mask.detach()
    return mask if mask.is_floating_point() or mask.is_complex() else mask.float()


def _varies(number: float) -> bool:
    from torch.fx.experimental import symbolic_shapes

    can_tell = hasattr(symbolic_shapes, "has_static_value")
    return can_tell and not symbolic_shapes.has_static_value(number)


def per_item(values: Any, batch: torch.Tensor) -> Any:
    """`values` as a parameter with one for each item of `batch`, a single one being repeated.

    None if it is no tensor. But a number that torch.compile has seen change becomes one, since an
    operator's scalars are constants of the graph.
    """
    if isinstance(values, float):
        if not (is_dynamo_compiling() and _varies(values)):
            return None
        values = batch.new_ones(1, dtype=torch.promote_types(batch.dtype, torch.float32)) * values
    elif not isinstance(values, torch.Tensor):
        return None
    if values.dtype != batch.dtype and values.dtype != torch.float32:
        values = values.float()
    if values.ndim != 1:
        values = values.reshape(-1)
    return values.expand(batch.shape[0]) if values.shape[0] == 1 and batch.ndim else values


def is_deterministic() -> bool:
    return torch.are_deterministic_algorithms_enabled()
