"""The cost and correlation volumes."""

from avkern._dispatch import Array, call, declare, flag

_COSTVOL = declare("costvol")
_CORRELATION = declare("correlation")


def costvol(one: Array, two: Array, radius: int = 4, *, keep_layout: bool = False) -> Array:
    """The L1 cost volume, with gradients for both images. The slope at a tie is +1.

    `out[n, (dy+r)(2r+1) + dx+r, y, x] = mean over c of |one[n,c,y,x] - two[n,c,y+dy,x+dx]|`

    Args:
        one: `[N, C, H, W]`.
        two: The same shape; 0 outside the image.
        radius: r, from 0 to 64.
        keep_layout: Whether the result takes the first argument's memory order, not row-major.

    Returns:
        `[N, (2r+1)**2, H, W]`.
    """
    return call(_COSTVOL, (one, two), radius, flag(keep_layout))


def correlation(
    one: Array, two: Array, radius: int = 4, dilation: int = 1, *, keep_layout: bool = False
) -> Array:
    """The correlation volume: `costvol` with a product in place of the absolute difference.

    Its offsets are multiples of `dilation`, which is from 1 to 64.
    """
    if dilation == 0:
        raise ValueError("correlation: dilation is 0, expected a number from 1 to 64")
    return call(_CORRELATION, (one, two), dilation, radius, flag(keep_layout))
