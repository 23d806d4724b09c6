"""What a `definition.py` is written with: a small call of a function, and how it is checked."""

import dataclasses
import importlib
from collections.abc import Callable

import torch

# Of the largest value. The C tests hold the kernels to exact bounds; these catch a wrong call.
TOLERANCE = {torch.float64: 1e-11, torch.float32: 2e-5, torch.float16: 2e-3, torch.bfloat16: 2e-2}


@dataclasses.dataclass(frozen=True)
class Problem:
    definition: Callable
    shapes: Callable  # from the batch size and a width, each tensor's shape, in the table's order
    options: tuple = ()  # the arguments that follow the tensors
    trained: int = 0  # how many of the leading tensors have gradients
    arrange: Callable = lambda *tensors: tensors  # gives the arguments that hold the tensors

    @property
    def name(self):
        return self.definition.__name__

    @property
    def function(self):
        """avkern's function, of the tensors alone. The definitions load without the package."""
        function = getattr(importlib.import_module("avkern"), self.name)
        arrange, options = self.arrange, self.options
        return lambda *tensors, **keywords: function(*arrange(*tensors), *options, **keywords)

    def formula(self, *tensors):
        return self.definition(*self.arrange(*tensors), *self.options)

    def but(self, **changes):
        return dataclasses.replace(self, **changes)

    def tensors(self, device="cpu", dtype=torch.float32, batch=2, width=7, grad=False):
        """Values from -0.5 to 1."""
        generator = torch.Generator().manual_seed(width)
        return [
            (torch.rand(shape, generator=generator) * 1.5 - 0.5)
            .to(device, dtype)
            .requires_grad_(grad and index < self.trained)
            for index, shape in enumerate(self.shapes(batch, width))
        ]

    def truth(self, tensors):
        """The output and every gradient, in float64 on the CPU."""
        wide = [x.detach().cpu().double() for x in tensors]
        for x in wide[: self.trained]:
            x.requires_grad_()
        output = self.formula(*wide)
        return [output, *gradients(output, wide)]

    def check(self, tensors, function=None):
        """Runs the function forward, and backward for the tensors that require a gradient."""
        output = (function or self.function)(*tensors)
        expected, *expected_gradients = self.truth(tensors)
        assert (output.device, output.dtype) == (tensors[0].device, tensors[0].dtype)
        assert_near(output, expected)
        trained = [
            (x, g) for x, g in zip(tensors, expected_gradients, strict=False) if x.requires_grad
        ]
        for actual, (x, truth) in zip(gradients(output, tensors), trained, strict=True):
            assert (actual.device, actual.dtype) == (x.device, x.dtype)
            assert_near(actual, truth, max(x.dtype, output.dtype, key=TOLERANCE.get))


def gradients(output, tensors):
    """Of a fixed loss, whose weights every type holds exactly."""
    trained = [x for x in tensors if x.requires_grad]
    weights = (torch.arange(output.numel()) % 7 - 2).view(output.shape).to(output)
    return torch.autograd.grad(output, trained, weights) if trained else ()


def assert_near(actual, expected, dtype=None):
    assert actual.shape == expected.shape
    assert expected.abs().max() > 0
    error = (actual.cpu().double() - expected.cpu()).abs().max()
    assert error <= TOLERANCE[dtype or actual.dtype] * expected.abs().max()


def images(*channels):
    """The shapes of images of one size, with these numbers of channels."""
    return lambda n, w: [(n, c, 4, w) for c in channels]


def grid(like):
    """Each pixel's row and column, which broadcast to an image's `[H, W]`."""
    rows, columns = (torch.arange(n, dtype=like.dtype, device=like.device) for n in like.shape[2:])
    return rows[:, None], columns


def bilinear(x, at_y, at_x):
    """Samples `[N, C, H, W]` at positions `[N, ...]`. A corner outside the image counts as 0."""
    height, width = x.shape[2:]
    at_y, at_x = torch.broadcast_tensors(at_y, at_x)
    top, left = at_y.detach().floor(), at_x.detach().floor()
    out = 0
    for row, tall in ((top, top + 1 - at_y), (top + 1, at_y - top)):
        for column, wide in ((left, left + 1 - at_x), (left + 1, at_x - left)):
            inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
            index = (
                torch.where(inside, row, 0).long() * width + torch.where(inside, column, 0).long()
            )
            corner = x.flatten(2).gather(2, index.flatten(1)[:, None].expand(-1, x.shape[1], -1))
            out = out + corner.unflatten(2, at_y.shape[1:]) * (tall * wide * inside)[:, None]
    return out


def resized(x, size):
    return torch.nn.functional.interpolate(x, tuple(size), mode="bilinear")
