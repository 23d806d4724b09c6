"""A blend of two warps."""

from avkern._dispatch import Array, call, declare, flag

_OP = declare("warp_blend")


def warp_blend(
    one: Array, two: Array, flow: Array, logit: Array, *, keep_layout: bool = False
) -> Array:
    """`s * warp(one, flow[:, :2]) + (1 - s) * warp(two, flow[:, 2:])`, for `s = sigmoid(logit)`.

    It has no gradient.

    Args:
        one: `[N, C, H, W]`.
        two: The same shape.
        flow: `[N, 4, H, W]`.
        logit: `[N, 1, H, W]`.
        keep_layout: Whether the result takes the first argument's memory order, not row-major.

    Returns:
        `[N, C, H, W]`.
    """
    return call(_OP, (one, two, flow, logit), flag(keep_layout))
