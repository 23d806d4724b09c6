"""A diffusion sampler's step in plain PyTorch."""

import torch

from ops.problem import Problem, images


def denoise_step(latent, noise, alpha):
    if torch.is_tensor(alpha):
        alpha = alpha.reshape(-1, *[1] * (latent.ndim - 1))
    return (latent - (1 - alpha) * noise) * (alpha + 1e-8) ** -0.5


PROBLEMS = [Problem(denoise_step, images(3, 3), (0.7,), trained=2)]
