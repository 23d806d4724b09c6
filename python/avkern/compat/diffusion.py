"""The denoising step of video diffusion samplers."""

from __future__ import annotations

import torch

import avkern

__all__ = ["video_denoise_step"]


def video_denoise_step(
    latent: torch.Tensor, pred_noise: torch.Tensor, alpha: float | torch.Tensor
) -> torch.Tensor:
    """`avkern.denoise_step`: `(latent - (1 - alpha) * pred_noise) / sqrt(alpha + 1e-8)`."""
    return avkern.denoise_step(latent, pred_noise, alpha)
