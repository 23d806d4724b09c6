"""RAFT's lookup, without its all-pairs volume."""

from collections.abc import Sequence

from avkern._dispatch import Array, call, declare, flag

_OP = declare("correlation_lookup")
_MOST = len(_OP.inputs) - 2


def correlation_lookup(
    one: Array,
    pyramid: Sequence[Array],
    coords: Array,
    radius: int = 4,
    *,
    keep_layout: bool = False,
) -> Array:
    """Each pixel's dot products with a window of bilinear samples of each level, over sqrt(C).

    It has gradients for `one`, each level and `coords`. Features are best given channels last.

    Args:
        one: `[N, C, H, W]`.
        pyramid: One to eight of `[N, C, any, any]`, each half the size of the last; 0 outside.
        coords: `[N, 2, H, W]`: each window's centre in level 0, as absolute x and y.
        radius: r, from 0 to 32.
        keep_layout: Whether the result takes the first argument's memory order, not row-major.

    Returns:
        `[N, levels * (2r+1)**2, H, W]`. Within a level, the x offset is the slow index.
    """
    if not isinstance(pyramid, (list, tuple)):
        kind = type(pyramid).__name__
        raise TypeError(f"correlation_lookup: pyramid is of type {kind}, expected a list")
    if not 1 <= len(pyramid) <= _MOST:
        raise ValueError(
            f"correlation_lookup: pyramid has {len(pyramid)} levels, expected 1 to {_MOST}"
        )
    absent = [None] * (_MOST - len(pyramid))
    return call(_OP, (one, coords, *pyramid, *absent), radius, flag(keep_layout))
