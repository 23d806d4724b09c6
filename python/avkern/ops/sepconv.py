"""Adaptive separable convolution."""

from avkern._dispatch import Array, call, declare, flag

_OP = declare("sepconv")


def sepconv(
    x: Array, ver: Array, hor: Array, compensated: bool = False, *, keep_layout: bool = False
) -> Array:
    """Adaptive separable convolution, with gradients for `x`, `ver` and `hor`.

    `out[n,c,y,x] = sum over i, j of x[n,c,y+i,x+j] * ver[n,i,y,x] * hor[n,j,y,x]`

    Args:
        x: `[N, C, at least H+I-1, at least W+J-1]`.
        ver: `[N, I, H, W]`, each pixel's vertical taps.
        hor: `[N, J, H, W]`, each pixel's horizontal taps.
        compensated: Slower sums that are accurate to the last bit or two.
        keep_layout: Whether the result takes the first argument's memory order, not row-major.

    Returns:
        `[N, C, H, W]`.
    """
    return call(_OP, (x, ver, hor), flag(compensated), flag(keep_layout))
