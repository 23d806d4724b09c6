"""RAFT's lookup in plain PyTorch, through the all-pairs volume."""

import torch

from ops.problem import Problem, bilinear


def correlation_lookup(one, pyramid, coords, radius=4):
    batch, channels, height, width = one.shape
    offsets = torch.arange(-radius, radius + 1).to(coords)
    across, down = (coords[:, d].reshape(-1, 1, 1) for d in range(2))
    samples = []
    for level, two in enumerate(pyramid):
        volume = torch.einsum("nchw,ncyx->nhwyx", one, two).reshape(-1, 1, *two.shape[2:])
        at_y, at_x = down / 2**level + offsets, across / 2**level + offsets[:, None]
        samples.append(bilinear(volume, at_y, at_x).view(batch, height, width, -1))
    return torch.cat(samples, 3).movedim(3, 1).to(one.dtype) / channels**0.5


def for_compiler(definition, trained):
    return None


def arranged(one, coords, *pyramid):
    return one, list(pyramid), coords


def arguments(inputs, settings):
    return *arranged(*inputs), int(settings["radius"])


def shapes(levels):
    return lambda n, w: [(n, 3, 4, w), (n, 2, 4, w), (n, 3, 4, w), (n, 3, 2, 3)][: 2 + levels]


PROBLEMS = [
    Problem(correlation_lookup, shapes(2), (1,), trained=4, arrange=arranged),
    Problem(correlation_lookup, shapes(1), trained=3, arrange=arranged),
]
