"""What the files in `ops` ask of PyTorch's tensors. `_arrays` does the same for other arrays."""

import math
import operator
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.compiler import is_compiling, is_dynamo_compiling

from avkern import _devices
from avkern._table import OPS, Op, Scalars
from avkern._traceable import constant
from avkern.torch._arguments import is_traced_numpy
from avkern.torch._arguments import number as number
from avkern.torch._calls import call as call


@constant
def _is_in_functorch() -> bool:
    return torch._C._are_functorch_transforms_active()


def is_transformed() -> bool:
    """Whether a tensor may have a derivative that its `requires_grad` does not tell of."""
    return forward_ad._current_level >= 0 or _is_in_functorch()


class _Identity(torch.autograd.Function):
    """Not an operator, since one that returns its input would have to copy it."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, name: str, scalars: Scalars, host_device: str) -> Any:
        _remember(ctx, x, name, scalars, host_device)
        return x.view_as(x)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        grad, op = grads[0], OPS[ctx.name_of_op]
        if grad is None:
            return None, None, None, None
        x = ctx.saved_tensors[0]
        if not torch.is_grad_enabled() and forward_ad._current_level < 0:
            return call(op, (x, grad), ctx.scalars, None, ctx.host_device), None, None, None
        ones = x.new_ones(x.shape, dtype=torch.promote_types(grad.dtype, torch.float32))
        push = call(op, (x.detach(), ones), ctx.scalars, None, ctx.host_device) - 1
        return (grad + grad.abs() * push).to(grad.dtype), None, None, None


def _remember(ctx: Any, x: torch.Tensor, name: str, scalars: Scalars, host_device: str) -> None:
    ctx.name_of_op, ctx.scalars, ctx.host_device = name, scalars, host_device
    ctx.save_for_backward(x)
    if not is_dynamo_compiling():
        ctx.set_materialize_grads(False)


class _TransformedIdentity(_Identity):
    """In the form that torch.func needs, which is slower and which torch.compile cannot trace."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x: torch.Tensor, name: str, scalars: Scalars, host_device: str) -> Any:  # type: ignore[override]
        return x.view_as(x)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        _remember(ctx, *inputs)
        ctx.save_for_forward(inputs[0])

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        return tangents[0].view_as(tangents[0])


def _pinned(scalars: Scalars) -> Scalars:
    """The same numbers, which torch.compile then takes for constants and not for symbols.

    PyTorch 2.6 to 2.10 mix up the symbols that a function's backward alone uses.
    """
    return tuple([operator.index(x) if isinstance(x, int) else math.ldexp(x, 0) for x in scalars])


def identity(x: torch.Tensor, backward: Op, scalars: Scalars) -> Any:
    """`x`, whose gradient is what `backward` makes of `x` and the gradient `g` that arrives.

    That must be `g + abs(g) * push`. A second derivative takes `push` for a constant.
    """
    if not torch.is_grad_enabled():
        return x
    if is_dynamo_compiling():
        scalars = _pinned(scalars)
    if is_transformed():
        return _TransformedIdentity.apply(x, backward.name, scalars, _devices.chosen)
    return _Identity.apply(x, backward.name, scalars, _devices.chosen) if x.requires_grad else x


def as_floating(mask: torch.Tensor) -> torch.Tensor:
    """A mask as the library takes it, cut off from autograd."""
    if not (mask.is_floating_point() or mask.is_complex()):
        return mask.float()
    return mask.detach() if mask.requires_grad or is_transformed() or is_compiling() else mask


def _varies(number: float) -> bool:
    from torch.fx.experimental import symbolic_shapes

    can_tell = hasattr(symbolic_shapes, "has_static_value")
    return can_tell and not symbolic_shapes.has_static_value(number)


def per_item(values: Any, batch: torch.Tensor) -> Any:
    """`values` as a parameter with one for each item of `batch`, a single one being repeated.

    None if it is no tensor. But under torch.compile a NumPy scalar becomes one, as does a number
    that has been seen to change, since an operator's scalars are constants of the graph.
    """
    is_numpy = is_traced_numpy(values) and values.size == 1
    if is_numpy or (isinstance(values, float) and is_dynamo_compiling() and _varies(values)):
        one = batch.new_ones(1, dtype=torch.promote_types(batch.dtype, torch.float32))
        values = one * (torch.as_tensor(values).reshape(()) if is_numpy else values)
    elif not isinstance(values, torch.Tensor):
        return None
    if values.dtype not in (batch.dtype, torch.float32) and not values.is_complex():
        values = values.float()
    if values.ndim != 1:
        values = values.reshape(-1)
    return values.expand(batch.shape[0]) if values.shape[0] == 1 and batch.ndim else values


def is_deterministic() -> bool:
    return torch.are_deterministic_algorithms_enabled()
