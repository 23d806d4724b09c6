"""The autograd function behind the Balancer in icefall's and ZipVoice's `scaling.py`."""

from __future__ import annotations

import torch

import avkern

__all__ = ["BalancerFunction"]


class BalancerFunction:
    """`avkern.balance`: the identity, with a gradient that pushes each channel inside limits."""

    @staticmethod
    def apply(
        x: torch.Tensor,
        min_mean: float,
        max_mean: float,
        min_rms: float,
        max_rms: float,
        grad_scale: float,
        channel_dim: int,
    ) -> torch.Tensor:
        return avkern.balance(x, min_mean, max_mean, min_rms, max_rms, grad_scale, channel_dim)
