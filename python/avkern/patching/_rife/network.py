"""RIFE as PyTorch's convolutions, with avkern's ops between them. structure.py has the layout.

For a block of scale s, with `down` and `up` bilinear resizes by s:

    R = up(block(down(warp(frame 0, F01), warp(frame 1, F23), G, F / s, M, t)))
    F += s R[F];   M = R[M];   G = R[G]

and then the picture is sigmoid(M) warp(I0, F01) + (1 - sigmoid(M)) warp(I1, F23). F is float32.
G and M stay at their block's size, so only the pixels that the next block reads are computed.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from avkern._table import OPS
from avkern.torch._compute import Launcher

from .._convolution import EPILOGUE
from .structure import FLOWS, PICTURE, Block, Layer, Structure, round_up

_BLEND, _CONCAT, _RESIZE_ADD = OPS["warp_blend"], OPS["warp_concat"], OPS["resize_add"]
_MOST_PIECES = len(_CONCAT.inputs) // 2


class Ensemble(enum.Enum):
    """Which outputs of each block are averaged with those for the frames swapped."""

    NONE = enum.auto()
    BOTH = enum.auto()
    LATER_MASKS = enum.auto()  # both in the first block, and then only M


class Settings(NamedTuple):
    scales: tuple[float, ...]
    ensemble: Ensemble
    adds_masks: bool
    clamps: bool  # the frames, to [0, 1]
    size: tuple[int, int]  # to which they are padded


class _Piece(NamedTuple):
    image: Tensor
    flow: Tensor | None = None
    gain: float = 1.0


def _empty(
    like: Tensor, channels: int, size: Sequence[int], dtype: torch.dtype | None = None
) -> Tensor:
    return torch.empty(
        (len(like), channels, *size),
        dtype=dtype or like.dtype,
        device=like.device,
        memory_format=torch.channels_last,
    )


class Network:
    """One call's state."""

    def __init__(
        self, structure: Structure, settings: Settings, joined: Tensor, like: Tensor
    ) -> None:
        self._structure, self._settings = structure, settings
        self._weights = structure.packing.unpack(joined, like.dtype)
        self._launch = Launcher(like.get_device())
        self._zeros = like.new_zeros(1, FLOWS, 1, 1, dtype=torch.float32).expand(
            len(like), -1, *settings.size
        )

    def _concat(self, pieces: list[_Piece], output: Tensor) -> Tensor:
        spare = _MOST_PIECES - len(pieces)
        operands = (*[x for piece in pieces for x in piece[:2]], *[None] * (2 * spare), output)
        self._launch(
            _CONCAT, operands, *[piece.gain for piece in pieces], *[1.0] * spare, *output.shape[1:]
        )
        return output

    def _layer(self, layer: Layer, x: Tensor) -> Tensor:
        y = layer.convolution.without_bias(x, self._weights[layer.weight])
        gain, skip = (None, None) if layer.gain is None else (self._weights[layer.gain], x)
        self._launch(EPILOGUE, (y, self._weights[layer.bias], gain, skip, None, y), layer.slope)
        return y

    def _enlarged(self, layer: Layer, x: Tensor, cell: int, skip: Tensor | None = None) -> Tensor:
        """Runs a layer that gives cells, and puts them side by side. `skip` has their overhang."""
        y = layer.convolution.without_bias(x, self._weights[layer.weight])
        y, bias = y.contiguous(memory_format=torch.channels_last), self._weights[layer.bias]
        batch, channels, rows, columns = y.shape
        output = _empty(y, channels // cell**2, (cell * rows, cell * columns))
        # Each row of cells is an image, with a pixel for each row of a cell.
        run = channels // cell
        shape = batch * rows, run, cell, columns
        joined = columns * channels, 1, columns * run, run
        if skip is None:  # a shuffle's biases differ from row to row
            biases = None, None, bias.as_strided(shape, (0, 1, run, 0))
        else:
            biases = bias[:run], None, skip.as_strided(shape, joined)  # type: ignore[assignment]
        cells = y.as_strided(shape, (columns * channels, 1, run, channels))
        self._launch(EPILOGUE, (cells, *biases, None, output.as_strided(shape, joined)), 1.0)
        return output[:, :, cell // 2 : -cell // 2, cell // 2 : -cell // 2]

    def _frame(self, picture: Tensor, code: Tensor | None) -> Tensor:
        structure, (height, width) = self._structure, picture.shape[2:]
        channels = round_up(structure.used, 8)
        if code is not None or not structure.encoder:
            pieces = [_Piece(x) for x in (picture, code) if x is not None]
            frame = self._concat(pieces, _empty(picture, channels, (height, width)))
        else:
            x = padded = _empty(picture, channels, (height + 2, width + 2)).zero_()
            self._concat([_Piece(picture)], padded[:, :, 1:-1, 1:-1])
            for layer in structure.encoder[:-1]:
                x = self._layer(layer, x)
            frame = self._enlarged(structure.encoder[-1], x, 2, padded)
        return frame[:, : structure.used]

    def _block(self, block: Block, pieces: list[_Piece], scale: float) -> Tensor:
        size = [round(side / scale) for side in self._settings.size]
        x = self._concat(pieces, _empty(pieces[0].image, block.inputs, size))
        for layer in block.layers:
            x = self._layer(layer, x)
        return self._enlarged(block.last, x, 4)

    def _plus(self, base: Tensor | None, x: Tensor, gain: float) -> Tensor:
        """`base + gain * up(x)` in float32, in place."""
        output = _empty(x, x.shape[1], self._settings.size, torch.float32) if base is None else base
        self._launch(
            _RESIZE_ADD, (self._zeros[:, : x.shape[1]] if base is None else base, x, output), gain
        )
        return output

    def interpolate(
        self, pictures: Sequence[Tensor], codes: Sequence[Tensor | None], time: Tensor
    ) -> Tensor:
        settings = self._settings
        height, width = pictures[0].shape[2:]
        if settings.clamps:
            pictures = [x.clamp(0, 1) for x in pictures]
        if settings.size != (height, width):
            padding = 0, settings.size[1] - width, 0, settings.size[0] - height
            pictures = [torch.nn.functional.pad(x, padding) for x in pictures]
        flow, mask = self._estimate(
            [self._frame(*pair) for pair in zip(pictures, codes, strict=True)], time
        )
        if mask.shape[2:] != settings.size:
            mask = self._plus(None, mask, 1.0)
        output = pictures[0].new_empty(len(flow), PICTURE, *settings.size)
        self._launch(_BLEND, (*pictures, flow, mask, output))
        return output[:, :, :height, :width]

    def _estimate(self, frames: list[Tensor], time: Tensor) -> tuple[Tensor, Tensor]:
        """F and M."""
        settings = self._settings
        flow = mask = None
        features: list[_Piece] = []
        for block, scale in zip(self._structure.blocks, settings.scales, strict=True):
            flows: list[Any] = [None, None] if flow is None else [flow[:, :2], flow[:, 2:]]
            warped = [_Piece(*pair) for pair in zip(frames, flows, strict=True)]
            state: list[_Piece] = (
                [] if flow is None or mask is None else [_Piece(flow, gain=1 / scale), _Piece(mask)]
            )
            output = self._block(block, [*warped, *features, *state, _Piece(time)], scale)
            step, logit = (
                output.narrow(1, block.features, FLOWS),
                output.narrow(1, block.features + FLOWS, 1),
            )
            if settings.ensemble != Ensemble.NONE:
                state = [_Piece(x, gain=1 / scale) for x in flows[::-1] if x is not None]
                state += [] if mask is None else [_Piece(mask, gain=-1.0)]
                other = self._block(
                    block, [*warped[::-1], *features, *state, _Piece(1 - time)], scale
                ).float()
                logit = (logit - other.narrow(1, block.features + FLOWS, 1)) / 2
                if flow is None or settings.ensemble == Ensemble.BOTH:
                    step = (step + other.narrow(1, block.features, FLOWS).roll(2, 1)) / 2
            flow = self._plus(flow, step, scale)
            mask = self._plus(mask, logit, 1.0) if settings.adds_masks else logit
            features = [_Piece(output[:, : block.features])] if block.features else []
        assert flow is not None and mask is not None
        return flow, mask
