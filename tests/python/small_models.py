"""Small PyTorch models with the structures that `avkern.patch` meets. Nothing here calls avkern."""

import random

import torch
from torch import nn
from torch.nn import functional


def assert_near(actual, expected, tolerance=1e-5):
    """Compares each element, relative to the largest. The default allows a few float32 layers."""
    assert actual.shape == expected.shape
    assert expected.abs().max() > 0
    assert (actual - expected).abs().max() <= tolerance * expected.abs().max()


def gradients(model, x):
    """The output, and the gradients of a fixed loss for the input and every trained parameter."""
    x = x.detach().requires_grad_()
    y = model(x)
    weights = torch.linspace(-1, 2, y.numel(), dtype=y.dtype, device=y.device).view(y.shape)
    return y, *torch.autograd.grad(
        y, [x, *(p for p in model.parameters() if p.requires_grad)], weights
    )


def graph_nodes(tensor):
    """The names of the autograd nodes behind a tensor."""
    nodes, pending = set(), [tensor.grad_fn]
    while pending:
        node = pending.pop()
        if node is not None and node not in nodes:
            nodes.add(node)
            pending += [source for source, _ in node.next_functions]
    return [type(node).__name__ for node in nodes]


class Snake(nn.Module):
    def __init__(self, channels, beta=True, log=True, eps=1e-9, shape=(-1,)):
        super().__init__()
        self.alpha = nn.Parameter((torch.rand(channels) + 0.5).view(shape))
        self.beta = nn.Parameter((torch.rand(channels) + 0.5).view(shape)) if beta else None
        self.log = log
        self.eps = eps

    def forward(self, x):
        a = self.alpha.view(-1, 1)
        b = a if self.beta is None else self.beta.view(-1, 1)
        if self.log:
            a, b = a.exp(), b.exp()
        return x + (a * x).sin().square() / (b + self.eps)


class Resampler(nn.Module):
    """Holds a random, so asymmetric, filter under any name."""

    def __init__(self, name="filter", taps=12, padding="replicate", persistent=True):
        super().__init__()
        self.register_buffer(name, torch.rand(1, 1, taps) * 2 / taps, persistent=persistent)
        self.name = name
        self.taps = taps
        self.padding = padding

    def convolve(self, x):
        rows = functional.conv1d(x.flatten(0, 1)[:, None], getattr(self, self.name).flip(2))
        return rows.view(*x.shape[:2], -1)


class Up(Resampler):
    def forward(self, x):
        padded = functional.pad(x, (self.taps // 4, self.taps // 4), self.padding)
        with_zeros = torch.stack([padded, torch.zeros_like(padded)], 3).flatten(2)
        return 2 * self.convolve(with_zeros)[..., : 2 * x.shape[2]]


class Down(Resampler):
    def forward(self, x):
        padded = functional.pad(x, (self.taps // 2 - 1, self.taps // 2), self.padding)
        return self.convolve(padded.flip(2)).flip(2)[..., ::2]


class AliasFree(nn.Module):
    def __init__(self, snake, down=None, up=None):
        super().__init__()
        self.after = down or Down()
        self.curve = snake
        self.before = up or Up()

    def forward(self, signal):
        return self.after(self.curve(self.before(signal)))


def vocoder(channels=4):
    return nn.Sequential(
        nn.Conv1d(2, channels, 3),
        AliasFree(Snake(channels)),
        nn.Conv1d(channels, channels, 3),
        AliasFree(Snake(channels, beta=False, log=False)),
        nn.Conv1d(channels, 1, 3),
    )


class BalancerFunction(torch.autograd.Function):
    """The Balancer's gradient by its definition: autograd on a penalty on the statistics."""

    @staticmethod
    def forward(ctx, x, min_mean, max_mean, min_rms, max_rms, grad_scale, channel_dim):
        ctx.save_for_backward(x)
        ctx.config = (min_mean, max_mean, min_rms, max_rms, grad_scale, channel_dim % x.ndim)
        return x

    @staticmethod
    def backward(ctx, grad):
        min_mean, max_mean, min_rms, max_rms, grad_scale, channel_dim = ctx.config
        x = ctx.saved_tensors[0].detach().double().requires_grad_()

        def mean(values):
            return values.mean([d for d in range(x.ndim) if d != channel_dim], keepdim=True)

        with torch.enable_grad():
            ratio, rms = mean(x) / mean((x - mean(x)) ** 2).sqrt(), mean(x * x).sqrt()
            penalty = (min_mean - ratio).relu() + (ratio - max_mean).relu()
            penalty = penalty + (min_rms / rms).log().relu() + (rms / max_rms).log().relu()
            (push,) = torch.autograd.grad(penalty.sum(), x)
        push = grad_scale * push / mean(push * push).sqrt().clamp(min=1e-20)
        return (grad + grad.abs() * push).to(grad.dtype), *[None] * 6


class Ramp(nn.Module):
    """A number that follows the training step."""

    def __init__(self):
        super().__init__()
        self.step = 0

    def __float__(self):
        return 0.1 + 0.1 * self.step


class Balancer(nn.Module):
    def __init__(self, channel_dim=-1, prob=1.0):
        super().__init__()
        self.channel_dim = channel_dim
        self.min_positive, self.max_positive = 0.45, 0.55
        self.min_abs, self.max_abs = 0.3, 0.6
        self.grad_scale = Ramp()
        self.prob = prob

    def forward(self, x):
        if not x.requires_grad or random.random() >= self.prob:
            return x
        means = (2 * self.min_positive - 1, 2 * self.max_positive - 1)
        return BalancerFunction.apply(
            x, *means, self.min_abs, self.max_abs, float(self.grad_scale), self.channel_dim
        )


def encoder(prob=1.0):
    return nn.Sequential(
        nn.Linear(5, 8), Balancer(-1, prob), nn.Tanh(), nn.Linear(8, 3), Balancer(1, prob)
    )
