"""The Euclidean distance transform."""

from avkern._dispatch import Array, call, declare, flag, layer_of

_OP = declare("distance_transform")


def distance_transform(mask: Array, *, keep_layout: bool = False) -> Array:
    """The Euclidean distance to the nearest set pixel, capped at the diagonal. It has no gradient.

    Args:
        mask: `[N, H, W]`, clamped to [0, 1]; a grey pixel adds `(1 - mask) * (H**2 + W**2)` to the
            squared distance.
        keep_layout: Whether the result takes the first argument's memory order, not row-major.

    Returns:
        `[N, H, W]`, of `mask`'s type, or float32 for a boolean or integer mask.
    """
    mask = layer_of(mask).as_floating(mask)
    return call(_OP, (mask,), flag(keep_layout))
