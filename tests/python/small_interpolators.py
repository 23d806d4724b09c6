"""Small frame interpolators with the structures that `avkern.patch` meets. None calls avkern."""

import torch
from torch import nn
from torch.nn import functional

import networks


def sample_at(x, flow, padding="border", shift=0.0):
    height, width = x.shape[2:]
    rows, columns = (torch.arange(side).to(flow) + 0.5 + shift for side in (height, width))
    grid = torch.stack([(columns + flow[:, 0]) / width, (rows[:, None] + flow[:, 1]) / height], 3)
    return functional.grid_sample(
        x, (2 * grid - 1).to(x.dtype), padding_mode=padding, align_corners=False
    )


def warp(x, flow):
    return sample_at(x, flow)


def warp_to_black(x, flow):
    return sample_at(x, flow, "zeros")


def warp_by_corners(x, flow):
    return sample_at(x, flow, shift=0.5)


def warp_without_slope(x, flow):
    return sample_at(x, flow.detach())


def warp_within_reach(x, flow):
    return sample_at(x, flow.clamp(-500, 500))


def follower(function):
    """A module whose `forward` names the function as a global."""

    def forward(self, x):
        return followed(x, 5 * self.flow(x))  # noqa: F821

    scope = {"followed": function, "__name__": __name__, "__builtins__": __builtins__}
    kind = type("Follower", (nn.Module,), {"forward": type(forward)(forward.__code__, scope)})
    module = kind()
    module.flow = nn.Conv2d(3, 2, 3, padding=1)
    return module


class Follower(nn.Module):
    def __init__(self):
        super().__init__()
        self.flow = nn.Conv2d(3, 2, 3, padding=1)

    def forward(self, x):
        return warp(x, 5 * self.flow(x))


def resized(x, factor):
    return functional.interpolate(x, scale_factor=factor, mode="bilinear")


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.conv = nn.Conv2d(width, width, 3, padding=1)
        self.beta = nn.Parameter(torch.rand(1, width, 1, 1))
        self.activation = nn.LeakyReLU(0.2)

    def forward(self, x):
        return self.activation(x + self.beta * self.conv(x))


class Level(nn.Module):
    def __init__(self, inputs, outputs, width=8):
        super().__init__()
        self.body = nn.Sequential(
            *(nn.Conv2d(inputs, width, 3, 2, 1), nn.LeakyReLU(0.2)),
            *(nn.Conv2d(width, width, 3, 2, 1), nn.LeakyReLU(0.2)),
            Residual(width),
        )
        self.lastconv = nn.Sequential(
            nn.ConvTranspose2d(width, 4 * outputs, 4, 2, 1), nn.PixelShuffle(2)
        )

    def forward(self, pieces, scale):
        return resized(self.lastconv(self.body(resized(torch.cat(pieces, 1), 1 / scale))), scale)


class Rife(nn.Module):
    """Three levels, with the arguments of ComfyUI's copy."""

    def __init__(self, coded=2, carried=3):
        super().__init__()
        self.encode = nn.Sequential(
            nn.Conv2d(3, 8, 3, 2, 1), nn.LeakyReLU(0.2), nn.ConvTranspose2d(8, coded, 4, 2, 1)
        )
        first = 7 + 2 * coded
        widths = first, first + 5 + carried, first + 5 + carried
        self.blocks = nn.ModuleList(Level(width, 5 + carried) for width in widths)
        self.scale_list = [4, 2, 1]

    def forward(self, img0, img1, timestep=0.5, cache=None):
        frames = [img0, img1]
        for name, picture in ("img0", img0), ("img1", img1):
            code = cache[name] if name in (cache or ()) else self.encode(picture)
            frames.append(code.expand(len(picture), -1, -1, -1))
        time, flow, state = torch.zeros_like(img0[:, :1]) + timestep, 0, []
        moved = frames
        for level, scale in zip(self.blocks, self.scale_list, strict=True):
            output = level([*moved, time, *state, *([flow / scale] if state else [])], scale)
            flow, state = flow + scale * output[:, :4], [output[:, 4:]]
            moved = [warp(x, flow.chunk(2, 1)[index % 2]) for index, x in enumerate(frames)]
        return self.blend(moved[0], moved[1], output[:, 4:5].sigmoid())

    def blend(self, first, second, share):
        return second + share * (first - second)


def rife(kind=Rife):
    torch.manual_seed(0)
    network = networks.Network(kind(), lambda model, *frames: lambda: model(*frames))
    return networks.moving(network, "lastconv$", 1.0).model
