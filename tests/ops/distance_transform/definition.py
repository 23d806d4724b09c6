"""The Euclidean distance transform in plain PyTorch."""

import torch

from ops.problem import Problem


def distance_transform(mask):
    """Distance to the nearest 1 of a [batch, height, width] mask, capped by the diagonal."""
    height, width = mask.shape[1:]
    mask = mask.detach() if mask.is_floating_point() else mask.float()
    cost = (1 - mask.clamp(0, 1)) * (height**2 + width**2)
    for _ in range(2):
        at = torch.arange(cost.shape[2], dtype=mask.dtype, device=mask.device)
        cost = (cost[:, :, None] + (at[:, None] - at) ** 2).amin(3).transpose(1, 2)
    return cost.clamp(max=height**2 + width**2).sqrt()


PROBLEMS = [Problem(distance_transform, lambda n, w: [(n, 4, w)])]
