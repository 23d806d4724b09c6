"""What follows a convolution."""

from typing import Any

from avkern._dispatch import Array, call, declare, flag
from avkern._traceable import attribute

_OP = declare("conv_epilogue")


def conv_epilogue(
    x: Array,
    bias: Array | None = None,
    gain: Array | None = None,
    skip: Array | None = None,
    slope: float | Array = 1.0,
    *,
    keep_layout: bool = False,
) -> Array:
    """`leaky_relu((x + bias) * gain + skip, slope)` in one pass. It has no gradient.

    Args:
        x: `[N, C, H, W]`.
        bias: `[C]`.
        gain: `[C]`.
        skip: The shape and type of `x`.
        slope: Below zero: 1 for no activation, 0 for ReLU, or `[C]` for PReLU.
        keep_layout: Whether the result takes the first argument's memory order, not row-major.

    Returns:
        `[N, C, H, W]`.
    """
    is_array = not isinstance(slope, (int, float)) and attribute(slope, "ndim", 0) > 0
    slopes: Any = slope if is_array else None
    number = slope if slopes is None else 0.0
    return call(_OP, (x, bias, gain, skip, slopes), number, flag(keep_layout))
