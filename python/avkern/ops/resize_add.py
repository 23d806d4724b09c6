"""A resize that adds."""

from avkern._dispatch import Array, call, declare, flag

_OP = declare("resize_add")


def resize_add(base: Array, x: Array, gain: float = 1.0, *, keep_layout: bool = False) -> Array:
    """`base + gain * interpolate(x, base.shape[2:], mode="bilinear")`. It has no gradient.

    Args:
        base: `[N, C, H, W]`.
        x: `[N, C, any, any]`, of any floating type.
        gain: A finite number.
        keep_layout: Whether the result takes the first argument's memory order, not row-major.

    Returns:
        An array of the shape and type of `base`.
    """
    return call(_OP, (base, x), gain, flag(keep_layout))
