"""Zipformer's Balancer."""

from typing import Any

from avkern._dispatch import Array, call, declare, layer_of
from avkern._table import Scalars
from avkern._traceable import AnyTensor, attribute

_OP = declare("balancer_backward")
_FLOAT32_MAX = 3.4028234663852886e38


def _checked(x: Any, arguments: Scalars) -> Scalars:
    """The library would see these only in the backward, far from the call that is at fault."""
    if not (isinstance(x, AnyTensor) or hasattr(x, "__dlpack__")):
        raise TypeError(f"balance: x is of type {type(x).__name__}, expected a tensor or an array")
    number, scalars = layer_of(x).number, []
    for (name, is_integer), argument in zip(_OP.scalars, arguments, strict=True):
        value = argument
        if type(value) is not (int if is_integer else float):
            value = number("balance", name, argument, is_integer)
        if value != value:
            raise ValueError(f"balance: {name} is nan, expected a number")
        scalars.append(value)
    grad_scale, channel_dim = scalars[-2:]
    if not -_FLOAT32_MAX <= grad_scale <= _FLOAT32_MAX:
        raise ValueError(f"balance: grad_scale is {grad_scale}, expected a finite float32")
    rank = attribute(x, "ndim")
    if rank is not None and not -rank <= channel_dim < rank:
        raise ValueError(f"balance: channel_dim is {channel_dim}, but x has {rank} dimensions")
    return tuple(scalars)


def balance(
    x: Array,
    min_mean: float,
    max_mean: float,
    min_rms: float,
    max_rms: float,
    grad_scale: float,
    channel_dim: int,
) -> Array:
    """Zipformer's Balancer: the identity, whose backward is `balancer_backward`.

    The result shares `x`'s memory.
    """
    scalars = _checked(x, (min_mean, max_mean, min_rms, max_rms, grad_scale, channel_dim))
    return layer_of(x).identity(x, _OP, scalars)  # type: ignore[no-any-return]


def balancer_backward(
    x: Array,
    grad: Array,
    min_mean: float,
    max_mean: float,
    min_rms: float,
    max_rms: float,
    grad_scale: float,
    channel_dim: int,
) -> Array:
    """Nudges the gradient of each channel of `x` whose statistics are outside their limits.

    Where a pair of limits is crossed, the upper one wins.

    Args:
        x: The activations, of any shape and floating-point type.
        grad: Their gradient, of the same shape.
        min_mean: The lower limit on a channel's mean / std.
        max_mean: The upper limit on it.
        min_rms: The lower limit on a channel's RMS.
        max_rms: The upper limit on it.
        grad_scale: The nudge's RMS, relative to `abs(grad)`.
        channel_dim: The channels' dimension; negative counts from the end.

    Returns:
        The new gradient, with the type and memory order of `grad`.
    """
    scalars = (min_mean, max_mean, min_rms, max_rms, grad_scale, channel_dim)
    return call(_OP, (x, grad), *scalars)
