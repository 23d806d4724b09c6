"""Small calls of each function, with what the definitions make of them."""

import dataclasses

import pytest
import torch

import avkern
import definitions

LIMITS = (-0.1, 0.1, 0.8, 1.2, 0.04)

# Of the largest value. The C tests hold the kernels to exact bounds; these catch a wrong call.
TOLERANCE = {torch.float64: 1e-11, torch.float32: 2e-5, torch.float16: 2e-3, torch.bfloat16: 2e-2}


@dataclasses.dataclass(frozen=True)
class Problem:
    name: str
    shapes: object  # from the batch size and a width, the shape of each tensor
    options: tuple = ()
    trained: int = 0  # how many of the leading tensors have gradients

    @property
    def function(self):
        return lambda *tensors: getattr(avkern, self.name)(*tensors, *self.options)

    def tensors(self, device="cpu", dtype=torch.float32, batch=2, width=7, grad=False):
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
        output = getattr(definitions, self.name)(*wide, *self.options)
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
            assert_near(actual, truth, output.dtype if output.itemsize < x.itemsize else None)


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
    return lambda n, w: [(n, c, 4, w) for c in channels]


SEPCONV = Problem("sepconv", lambda n, w: [(n, 3, 6, w + 4), (n, 3, 4, w), (n, 5, 4, w)], (), 3)
SNAKE = Problem("alias_free_snake", lambda n, w: [(n, 3, w), (3,), (3,), (12,), (12,)], (), 3)
DENOISE = Problem("denoise_step", images(3, 3), (0.7,), 2)
SOFTSPLAT = Problem("softsplat", images(3, 2, 1), ("soft", "zero"), 3)
ADACOF = Problem("adacof", lambda n, w: [(n, 2, 6, w + 2), *[(n, 4, 4, w)] * 3], (2,), 4)
BALANCER = Problem("balancer_backward", images(3, 3), (*LIMITS, 1))
PROBLEMS = [
    SEPCONV,
    Problem("costvol", images(3, 3), (2,), 2),
    Problem("correlation", images(3, 3), (1,), 2),
    SNAKE,
    DENOISE,
    SOFTSPLAT,
    ADACOF,
    BALANCER,
    Problem("distance_transform", lambda n, w: [(n, 4, w)]),
]


def each(problems):
    return pytest.mark.parametrize("problem", problems, ids=lambda problem: problem.name)


each_problem = each(PROBLEMS)
each_trained_problem = each([problem for problem in PROBLEMS if problem.trained])
