"""RAFT's and AMT's correlation blocks, which hold features where the originals hold a volume."""

from __future__ import annotations

import torch
from torch import Tensor

import avkern


def channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


def pyramid_of(features: Tensor, levels: int) -> list[Tensor]:
    pyramid = [channels_last(features)]
    for _ in range(levels - 1):
        pyramid.append(torch.nn.functional.avg_pool2d(pyramid[-1], 2))
    return pyramid


class CorrBlock:
    """`CorrBlock(fmap1, fmap2)(coords)` is each pixel's window of correlations, in float32."""

    def __init__(self, fmap1: Tensor, fmap2: Tensor, num_levels: int = 4, radius: int = 4) -> None:
        self.num_levels, self.radius = num_levels, radius
        self._one, self._pyramid = channels_last(fmap1), pyramid_of(fmap2, num_levels)

    def __call__(self, coords: Tensor) -> Tensor:
        return avkern.correlation_lookup(self._one, self._pyramid, coords, self.radius).float()


class BidirCorrBlock:
    """The same in both directions: from `fmap1` at `coords0`, and from `fmap2` at `coords1`."""

    def __init__(self, fmap1: Tensor, fmap2: Tensor, num_levels: int = 4, radius: int = 4) -> None:
        self.num_levels, self.radius = num_levels, radius
        one, two = channels_last(fmap1), channels_last(fmap2)
        self._forward = CorrBlock(one, two, num_levels, radius)
        self._backward = CorrBlock(two, one, num_levels, radius)

    def __call__(self, coords0: Tensor, coords1: Tensor) -> tuple[Tensor, Tensor]:
        return self._forward(coords0), self._backward(coords1)
