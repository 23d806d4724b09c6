"""Adaptive separable convolution."""

from avkern._dispatch import Array, call, declare

_OP = declare("sepconv")


def sepconv(x: Array, ver: Array, hor: Array, compensated: bool = False) -> Array:
    """Adaptive separable convolution, with gradients for `x`, `ver` and `hor`.

    `out[n,c,y,x] = sum over i, j of x[n,c,y+i,x+j] * ver[n,i,y,x] * hor[n,j,y,x]`

    Args:
        x: `[N, C, at least H+I-1, at least W+J-1]`.
        ver: `[N, I, H, W]`, each pixel's vertical taps.
        hor: `[N, J, H, W]`, each pixel's horizontal taps.
        compensated: Slower sums that are accurate to the last bit or two.

    Returns:
        `[N, C, H, W]`.
    """
    return call(_OP, (x, ver, hor), 1 if compensated else 0)
