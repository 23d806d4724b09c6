"""Backward warping in plain PyTorch."""

import torch

from ops.problem import Problem, bilinear, grid, images


def clamped(at, last):
    """The slope is 0 on the edge itself."""
    return torch.where((at <= 0) | (at >= last), at.detach().clamp(0, last), at)


def warp(x, flow, padding="border"):
    rows, columns = grid(flow)
    at_y, at_x = rows + flow[:, 1], columns + flow[:, 0]
    if padding == "border":
        at_y, at_x = clamped(at_y, x.shape[2] - 1), clamped(at_x, x.shape[3] - 1)
    return bilinear(x, at_y, at_x)


def sampled(x, flow, padding="border"):
    """As models write it."""
    rows, columns = grid(flow)
    across = (columns + flow[:, 0]) * (2 / (x.shape[3] - 1)) - 1
    down = (rows + flow[:, 1]) * (2 / (x.shape[2] - 1)) - 1
    return torch.nn.functional.grid_sample(
        x, torch.stack([across, down], 3), padding_mode=padding, align_corners=True
    )


def for_racing(definition):
    return sampled


PROBLEMS = [
    Problem(warp, images(3, 2), trained=2),
    Problem(warp, images(8, 2), ("zeros",), trained=2),
]
