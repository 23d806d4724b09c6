"""Backward warping."""

from typing import Literal

from avkern._dispatch import Array, call, choice, declare, flag

_OP = declare("warp")
_PADDINGS = ("border", "zeros")  # in the order of avk_padding


def warp(
    x: Array,
    flow: Array,
    padding: Literal["border", "zeros"] = "border",
    *,
    keep_layout: bool = False,
) -> Array:
    """Samples `x` bilinearly at each pixel's position plus its flow, with gradients for both.

    Args:
        x: `[N, C, H, W]`.
        flow: `[N, 2, H, W]`, in pixels, horizontal then vertical.
        padding: "border" clamps the position to the image; with "zeros" a corner outside it is 0.
        keep_layout: Whether the result takes the first argument's memory order, not row-major.

    Returns:
        `[N, C, H, W]`.
    """
    return call(_OP, (x, flow), choice(_OP, "padding", padding, _PADDINGS), flag(keep_layout))
