"""Zipformer's Balancer."""

from avkern._dispatch import Array, call, declare, layer_of

_OP = declare("balancer_backward")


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
    scalars = (min_mean, max_mean, min_rms, max_rms, grad_scale, channel_dim)
    rank = getattr(x, "ndim", None)
    if rank is not None and not -rank <= channel_dim < rank:
        raise ValueError(f"balance: channel_dim is {channel_dim}, but x has {rank} dimensions")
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
