"""The Euclidean distance transform."""

from avkern._dispatch import Array, call, declare, layer_of

_OP = declare("distance_transform")


def distance_transform(mask: Array) -> Array:
    """The Euclidean distance to the nearest set pixel, capped at the diagonal. It has no gradient.

    Args:
        mask: `[N, H, W]`, clamped to [0, 1]; a grey pixel adds `(1 - mask) * (H**2 + W**2)` to the
            squared distance.

    Returns:
        `[N, H, W]`, of `mask`'s type, or float32 for a boolean or integer mask.
    """
    mask = layer_of(mask).as_floating(mask)
    return call(_OP, (mask,))
