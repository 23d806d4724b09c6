"""The cost and correlation volumes."""

from avkern._dispatch import Array, call, declare, layer_of

_COSTVOL = declare("costvol")
_CORRELATION = declare("correlation")
_MAX_RADIUS = 64


def _radius(op: str, one: object, radius: int) -> int:
    if type(radius) is not int:
        radius = layer_of(one).number(op, "radius", radius, True)
    if not 0 <= radius <= _MAX_RADIUS:
        raise ValueError(f"{op}: radius is {radius}, expected a number from 0 to {_MAX_RADIUS}")
    return radius


def costvol(one: Array, two: Array, radius: int = 4) -> Array:
    """The L1 cost volume, with gradients for both images. The slope at a tie is +1.

    `out[n, (dy+r)(2r+1) + dx+r, y, x] = mean over c of |one[n,c,y,x] - two[n,c,y+dy,x+dx]|`

    Args:
        one: `[N, C, H, W]`.
        two: The same shape; 0 outside the image.
        radius: r, from 0 to 64.

    Returns:
        `[N, (2r+1)**2, H, W]`.
    """
    return call(_COSTVOL, (one, two), _radius("costvol", one, radius))


def correlation(one: Array, two: Array, radius: int = 4) -> Array:
    """The correlation volume: `costvol` with a product in place of the absolute difference."""
    return call(_CORRELATION, (one, two), _radius("correlation", one, radius))
