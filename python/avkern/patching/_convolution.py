"""A convolution's settings, read from its module, for families that end it with `conv_epilogue`."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import nn

from avkern._table import OPS

from ._snapshot import Weights, dotted

EPILOGUE = OPS["conv_epilogue"]
CONVOLUTIONS = (nn.Conv2d, nn.ConvTranspose2d)


class Convolution(NamedTuple):
    weight: str
    bias: str | None
    function: Any
    settings: tuple[Any, ...]
    padding: tuple[tuple[int, ...], str] | None = None  # by something other than zeros

    @staticmethod
    def read(path: str, part: Any) -> Convolution:
        names = dotted(path, "weight"), None if part.bias is None else dotted(path, "bias")
        if part.transposed:
            settings = part.stride, part.padding, part.output_padding, part.groups, part.dilation
            return Convolution(*names, torch.conv_transpose2d, settings)
        zeros, other = part.padding, None
        if part.padding_mode != "zeros":
            zeros, other = 0, (tuple(part._reversed_padding_repeated_twice), part.padding_mode)
        function = torch.conv1d if isinstance(part, nn.Conv1d) else torch.conv2d
        return Convolution(
            *names, function, (part.stride, zeros, part.dilation, part.groups), other
        )

    def without_bias(self, x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        if self.padding:
            x = nn.functional.pad(x, *self.padding)
        return self.function(x, weight, None, *self.settings)  # type: ignore[no-any-return]


def drawn(weights: Weights, generator: torch.Generator) -> Weights:
    """Random tensors in place of a network's own, under which its values keep their size."""

    def draw(tensor: torch.Tensor) -> torch.Tensor:
        is_filter = tensor.ndim >= 3 and tensor.shape[0] > 1
        size = (6 / tensor.shape[1:].numel()) ** 0.5 if is_filter else 0.4
        return torch.empty(tensor.shape, dtype=torch.float32).uniform_(
            -size, size, generator=generator
        )

    return {name: draw(tensor) for name, tensor in weights.items()}
