"""BigVGAN's `alias_free_activation.cuda.activation1d`, on any device and with gradients."""

from __future__ import annotations

import contextlib
import math
from typing import Any

import torch
from torch import nn
from torch.nn import functional

import avkern
from avkern.patching import _replace, _snake
from avkern.patching._family import Skip

__all__ = ["Activation1d", "FusedAntiAliasActivation"]


class FusedAntiAliasActivation:
    """`avkern.alias_free_snake` with alpha and beta in log scale."""

    @staticmethod
    def apply(
        inputs: torch.Tensor,
        up_ftr: torch.Tensor,
        down_ftr: torch.Tensor,
        alpha: torch.Tensor,
        beta: torch.Tensor,
    ) -> torch.Tensor:
        return avkern.alias_free_snake(inputs, alpha, beta, up_ftr.flatten(), down_ftr.flatten())


class Activation1d(_replace.BuiltIn):
    """Upsamples `[N, C, T]`, applies `activation` and downsamples.

    With `fused`, a Snake or SnakeBeta between the default ratios and kernel sizes runs as one
    kernel. Anything else runs as three PyTorch steps, as does each call that a patched module would
    leave to its own `forward`. A kernel size of None is the default for its ratio.
    """

    def __init__(
        self,
        activation: nn.Module,
        up_ratio: int = 2,
        down_ratio: int = 2,
        up_kernel_size: int | None = 12,
        down_kernel_size: int | None = 12,
        fused: bool = True,
    ) -> None:
        super().__init__()
        self.up_ratio = up_ratio
        self.down_ratio = down_ratio
        self.fused = fused
        self.act = activation
        self.upsample = _Upsample(up_ratio, up_kernel_size)
        self.downsample = _Downsample(down_ratio, down_kernel_size)
        self._prove()

    def _prove(self) -> None:
        with contextlib.suppress(Skip):
            vars(self)[_replace.PROOF] = _snake.FAMILY.prove(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        if vars(self).pop("_avkern_layout", None):  # as release 1.0.0 saved it
            self._prove()
        _replace.revive(self)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        proof = getattr(self, _replace.PROOF, None)
        if self.fused and proof is not None:
            result: torch.Tensor = proof.attempt(self, (x,), {})
            if result is not NotImplemented:
                return result
        y: torch.Tensor = self.downsample(self.act(self.upsample(x)))
        return y


class _Resampler(nn.Module):
    """Holds the filter for a change of rate by `ratio`: a Kaiser-windowed sinc that sums to 1."""

    filter: torch.Tensor

    def __init__(self, ratio: int, taps: int | None) -> None:
        super().__init__()
        taps = 6 * ratio if taps is None else taps
        self.ratio = ratio
        self.taps = taps
        # Kaiser's formulas: the attenuation in dB that these taps reach over a transition band of
        # 2.4 / ratio, and the window that gives it.
        attenuation = 2.285 * (taps // 2 - 1) * math.pi * 2.4 / ratio + 7.95
        if attenuation > 50:
            shape = 0.1102 * (attenuation - 8.7)
        else:
            excess = max(attenuation - 21, 0)
            shape = 0.5842 * excess**0.4 + 0.07886 * excess
        window = torch.kaiser_window(
            taps, periodic=False, beta=shape, dtype=torch.float64, device="cpu"
        )
        values = window * torch.sinc(
            (torch.arange(taps, dtype=torch.float64, device="cpu") - (taps - 1) / 2) / ratio
        )
        self.register_buffer("filter", torch.tensor([[(values / values.sum()).tolist()]]))


class _Upsample(_Resampler):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        _, channels, length = x.shape
        margin = self.taps // self.ratio - 1
        x = functional.pad(x, (margin, margin), mode="replicate")
        x = functional.conv_transpose1d(
            x, self.filter.expand(channels, 1, -1), stride=self.ratio, groups=channels
        )
        return self.ratio * x.narrow(
            2, margin * self.ratio + (self.taps - self.ratio) // 2, length * self.ratio
        )


class _LowPass(_Resampler):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        channels = x.shape[1]
        x = functional.pad(x, ((self.taps - 1) // 2, self.taps // 2), mode="replicate")
        return functional.conv1d(
            x, self.filter.expand(channels, 1, -1), stride=self.ratio, groups=channels
        )


class _Downsample(nn.Sequential):
    """The level that puts the filter under the checkpoints' key, `downsample.lowpass.filter`."""

    def __init__(self, ratio: int, taps: int | None) -> None:
        super().__init__()
        self.lowpass = _LowPass(ratio, taps)
