"""Adaptive collaboration of flows."""

from avkern._dispatch import Array, call, declare, flag

_OP = declare("adacof", unrepeatable=("input",))


def adacof(
    x: Array,
    weight: Array,
    offset_y: Array,
    offset_x: Array,
    dilation: int = 1,
    *,
    keep_layout: bool = False,
) -> Array:
    """Adaptive collaboration of flows, with gradients for all four arrays.

    Each pixel is a weighted sum of K * K bilinear samples of `x`. Offsets are truncated toward
    zero, not floored, and each corner is clamped to the image.

    Args:
        x: `[N, C, H + (K-1) * dilation, W + (K-1) * dilation]`, usually; any size is accepted.
        weight: `[N, K * K, H, W]`.
        offset_y: Each tap's vertical offset, of the same shape.
        offset_x: Each tap's horizontal offset, of the same shape.
        dilation: The distance between taps.
        keep_layout: Whether the result takes the first argument's memory order, not row-major.

    Returns:
        `[N, C, H, W]`.
    """
    return call(_OP, (x, weight, offset_y, offset_x), dilation, flag(keep_layout))
