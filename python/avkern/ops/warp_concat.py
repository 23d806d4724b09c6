"""The input of one level of a pyramid."""

from collections.abc import Sequence
from typing import Any

from avkern._dispatch import Array, call, declare, flag
from avkern._traceable import attribute

_OP = declare("warp_concat")
_MOST = len(_OP.inputs) // 2


def _padded(name: str, values: Sequence[Any] | None, count: int, filler: Any) -> list[Any]:
    if values is not None and len(values) != count:
        raise ValueError(f"warp_concat: {name} has {len(values)} items, but images has {count}")
    return [*([] if values is None else values), *[filler] * _MOST][:_MOST]


def warp_concat(
    images: Sequence[Array],
    flows: Sequence[Array | None] | None,
    size: tuple[int, int],
    gains: Sequence[float] | None = None,
    channels: int | None = None,
    *,
    keep_layout: bool = False,
) -> Array:
    """Warps, joins and resizes images, computing only the pixels that it reads. It has no gradient.

    Each image is first brought to the first one's size: by `warp` if it has a flow, and otherwise
    by a bilinear resize.

    Args:
        images: One to eight of `[N, any, any, any]`. One with a flow has the first one's size.
        flows: For each image, `[N, 2, that size]` or None.
        size: The result's height and width.
        gains: A factor for each image; by default 1.
        channels: The result's; those beyond the images' are 0. By default, their sum.
        keep_layout: Whether the result takes the first argument's memory order, not row-major.

    Returns:
        `[N, channels, *size]`, of the first image's type.
    """
    if not isinstance(images, (list, tuple)):
        raise TypeError(f"warp_concat: images is of type {type(images).__name__}, expected a list")
    count = len(images)
    if not 1 <= count <= _MOST:
        raise ValueError(f"warp_concat: images has {count} items, expected 1 to {_MOST}")
    if not isinstance(size, (list, tuple)) or len(size) != 2:
        raise ValueError(f"warp_concat: size is {size!r}, expected a height and a width")
    if channels is None:
        shapes: list[Sequence[int]] = [attribute(image, "shape", ()) for image in images]
        channels = sum([shape[1] if len(shape) > 1 else 1 for shape in shapes])
    pairs = zip(
        _padded("images", images, count, None), _padded("flows", flows, count, None), strict=True
    )
    inputs: tuple[Array | None, ...] = tuple([x for pair in pairs for x in pair])
    return call(
        _OP, inputs, *_padded("gains", gains, count, 1.0), channels, *size, flag(keep_layout)
    )
