"""The cost and correlation volumes in plain PyTorch."""

import torch
import torch.nn.functional as F

from ops.problem import Problem, images


def costvol(one, two, radius=4):
    height, width = one.shape[2:]
    padded = F.pad(two, [radius] * 4)
    planes = []
    for dy in range(2 * radius + 1):
        for dx in range(2 * radius + 1):
            diff = one - padded[:, :, dy : dy + height, dx : dx + width]
            # where(), not abs(): the slope at a tie is +1.
            planes.append(torch.where(diff >= 0, diff, -diff).mean(1))
    return torch.stack(planes, 1)


def correlation(one, two, radius=4, dilation=1):
    (height, width), reach = one.shape[2:], radius * dilation
    padded, span = F.pad(two, [reach] * 4), range(0, 2 * reach + 1, dilation)
    return torch.stack(
        [
            (one * padded[:, :, dy : dy + height, dx : dx + width]).mean(1)
            for dy in span
            for dx in span
        ],
        1,
    )


def costvol_as_one_expression(one, two, radius=4):
    side = 2 * radius + 1
    windows = F.pad(two, [radius] * 4).unfold(2, side, 1).unfold(3, side, 1)
    return (one[:, :, None, None] - windows.permute(0, 1, 4, 5, 2, 3)).abs().mean(1).flatten(1, 2)


def for_compiler(definition, trained):
    """That form compiles to far better code."""
    return costvol_as_one_expression if definition is costvol else definition


PROBLEMS = [
    Problem(costvol, images(3, 3), (2,), trained=2),
    Problem(costvol, images(3, 3), trained=2),
    Problem(correlation, images(3, 3), (1,), trained=2),
    Problem(correlation, images(3, 3), (0,), trained=2),
    Problem(correlation, images(3, 3), (2, 2), trained=2),
]
