"""Reads RIFE's layers from a module, and says where the fast path keeps each channel.

Everything is channels last, with channel counts that suit tensor cores. In the order of memory:

    a frame          I (3), E, zeros to a multiple of 8
    a block's input  both frames to a multiple of 4, G, F (4), M, t, zeros to a multiple of 8
    its output       G, F (4), M, zeros to a multiple of 8

where I is the picture, E the encoder's output, F the flows, M the mask's logit, G the features that
pass from block to block, and t the time. The first block takes no G, F or M; the last gives no G.

A transposed 4 x 4 convolution of stride 2 becomes a plain 2 x 2 one, which cuDNN runs several times
sooner. Each of its pixels holds a cell of the result, and the cells overhang it by half a cell.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn

from .._convolution import CONVOLUTIONS, Convolution
from .._family import Skip
from .._snapshot import Weights, dotted
from .packing import Packing

PICTURE, FLOWS = 3, 4
Order = Sequence[int | None]


class Layer(NamedTuple):
    """A convolution and its ending. The numbers are positions among the packed weights."""

    convolution: Convolution
    weight: int
    bias: int
    gain: int | None  # with one, the layer's input is added too
    slope: float


class Block(NamedTuple):
    layers: tuple[Layer, ...]
    last: Layer  # in cells of 4 x 4
    inputs: int
    features: int


@dataclasses.dataclass(frozen=True)
class Structure:
    packing: Packing
    encoder: tuple[Layer, ...]
    blocks: tuple[Block, ...]
    encoded: int  # E's channels

    @property
    def used(self) -> int:
        """A frame's channels that a block reads."""
        return round_up(PICTURE + self.encoded, 4)


def round_up(count: int, step: int) -> int:
    return count + -count % step


def blocks_of(module: nn.Module) -> list[tuple[str, nn.Module]]:
    return [
        (path, part)
        for name, child in module.named_children()
        for path, part in [
            (name, child),
            *((dotted(name, key), inner) for key, inner in child.named_children()),
        ]
        if re.fullmatch(r"block\d|blocks\.\d", path) and hasattr(part, "lastconv")
    ]


def _padded(order: Order, step: int = 8) -> Order:
    return [*order, *[None] * (-len(order) % step)]


def _convolutions(path: str, part: nn.Module) -> list[Convolution]:
    found = [
        Convolution.read(name, x)
        for name, x in part.named_modules(prefix=path)
        if isinstance(x, CONVOLUTIONS)
    ]
    if len(found) < 2 or any(x.bias is None for x in found):
        raise Skip(f"its part {path} is not a row of convolutions with biases")
    return found


def _slope(part: nn.Module) -> float:
    return next(
        (float(x.negative_slope) for x in part.modules() if isinstance(x, nn.LeakyReLU)), 1.0
    )


def _layer(
    packing: Packing, weights: Weights, convolution: Convolution, slope: float, inputs: Order = ()
) -> Layer:
    weight, bias = packing.places(convolution.weight), packing.places(str(convolution.bias))
    if inputs:
        weight = packing.select(weight, 1, inputs)
    beta = convolution.weight.rsplit(".", 2)[0] + ".beta"
    gain = packing.add(packing.places(beta).flatten()) if beta in weights else None
    return Layer(convolution, packing.add(weight), packing.add(bias), gain, slope)


def _in_cells(packing: Packing, convolution: Convolution, outputs: Order, shuffle: int) -> Layer:
    """The transposed convolution and a pixel shuffle, with channels [row, column, output]."""
    weight, bias = packing.places(convolution.weight), packing.places(str(convolution.bias))
    if weight.shape[2:] != (4, 4) or convolution.settings != ((2, 2), (1, 1), (0, 0), 1, (1, 1)):
        raise Skip(f"{convolution.weight} does not double the size as RIFE's does")
    # The shuffle's row and column are p and q, the stride's a and b, and the new filter's y and x.
    weight = packing.select(weight.view(len(weight), -1, shuffle, shuffle, 2, 2, 2, 2), 1, outputs)
    weight = torch.einsum("icpqyaxb->apbqciyx", weight.flip(4, 6)).flatten(0, 4)
    bias = packing.select(bias.view(-1, shuffle, shuffle), 0, outputs).permute(1, 2, 0)
    plain = convolution._replace(function=torch.conv2d, settings=(1, 1))
    return Layer(plain, packing.add(weight), packing.add(bias.repeat(2, 2, 1).flatten()), None, 1.0)


def _encoder(
    packing: Packing, weights: Weights, part: nn.Module, encoded: int
) -> tuple[Layer, ...]:
    """It takes and gives a frame with a margin of one pixel, which is the first layer's padding."""
    first, *middle, last = _convolutions("encode", part)
    stride, padding, *rest = first.settings
    if padding != (1, 1):
        raise Skip("its encoder does not pad as RIFE's does")
    first, slope = first._replace(settings=(stride, 0, *rest)), _slope(part)
    return (
        _layer(packing, weights, first, slope, _padded([*range(PICTURE), *[None] * encoded])),
        *(_layer(packing, weights, x, slope) for x in middle),
        _in_cells(packing, last, _padded([*[None] * PICTURE, *range(encoded)]), shuffle=1),
    )


def _input_order(encoded: int, features: int | None) -> Order:
    """The module's own is I, I, E, E, t; and after the first block M, G, F."""
    order: list[int | None] = []
    for frame in range(2):
        picture, code = frame * PICTURE, 2 * PICTURE + frame * encoded
        order += _padded([*range(picture, picture + PICTURE), *range(code, code + encoded)], 4)
    time = 2 * (PICTURE + encoded)
    if features is not None:
        order += [*range(time + 2, time + 2 + features + FLOWS), time + 1]
    return _padded([*order, time])


def read(module: nn.Module, weights: Weights, encodes: bool) -> Structure:
    """`encodes`: whether the module's `forward` may have to run its encoder."""
    packing, parts = Packing(weights), blocks_of(module)
    rows = [_convolutions(path, part) for path, part in parts]
    widths = [weights[row[0].weight].shape[1] for row in rows]
    encoded = (widths[0] - 1) // 2 - PICTURE
    carried = [width - widths[0] - 1 - FLOWS for width in widths[1:]]
    if encoded < 0 or min(carried) < 0:
        raise Skip("its blocks do not take the channels that RIFE's do")
    blocks = []
    for (path, part), (first, *middle, last), taken, given in zip(
        parts, rows, [None, *carried], [*carried, 0], strict=True
    ):
        if not any(isinstance(x, nn.PixelShuffle) for x in part.modules()):
            raise Skip(f"its part {path} lacks the pixel shuffle of RIFE 4.5 and later")
        inputs = _input_order(encoded, taken)
        outputs = _padded([*range(FLOWS + 1, FLOWS + 1 + given), *range(FLOWS + 1)])
        layers = (
            _layer(packing, weights, first, _slope(part), inputs),
            *(_layer(packing, weights, x, _slope(part)) for x in middle),
        )
        blocks.append(
            Block(
                layers,
                _in_cells(packing, last, outputs, shuffle=2),
                len(inputs),
                given,
            )
        )
    encoder = (
        _encoder(packing, weights, module.get_submodule("encode"), encoded)
        if encodes and encoded
        else ()
    )
    packing.finish()
    return Structure(packing, encoder, tuple(blocks), encoded)
