"""The input of one level of a pyramid, in plain PyTorch."""

import torch

from ops.problem import Problem, resized
from ops.warp.definition import sampled, warp


def warp_concat(images, flows, size, gains=None, channels=None, warp=warp):
    pieces = [
        gain * (resized(image, images[0].shape[2:]) if flow is None else warp(image, flow))
        for image, flow, gain in zip(
            images, flows or [None] * len(images), gains or [1] * len(images), strict=True
        )
    ]
    joined = resized(torch.cat(pieces, 1), size)
    spare = 0 if channels is None else channels - joined.shape[1]
    return torch.nn.functional.pad(joined, (0, 0, 0, 0, 0, spare))


def for_racing(definition):
    return lambda *arguments: definition(*arguments, warp=sampled)


def arguments(inputs, settings):
    images, flows = inputs[::2], [*inputs, None][1::2]
    gains = [float(settings[f"gain{i}"]) for i in range(len(images))]
    channels = sum(image.shape[1] for image in images) + int(settings["spare"])
    return images, flows, (int(settings["H"]), int(settings["W"])), gains, channels


def shapes(n, w):
    return [(n, 3, 4, w), (n, 2, 4, w), (n, 4, 2, 3)]


PROBLEMS = [
    Problem(
        warp_concat,
        shapes,
        ((2, 5), (2.0, -1.0), 8),
        arrange=lambda x, flow, other: ([x, other], [flow, None]),
    ),
    Problem(warp_concat, shapes, ((4, 3),), arrange=lambda *images: (images, None)),
]
