"""What follows a convolution, in plain PyTorch."""

import torch

from ops.problem import Problem


def conv_epilogue(x, bias=None, gain=None, skip=None, slope=1.0):
    x = x if bias is None else x + bias[:, None, None]
    x = x if gain is None else x * gain[:, None, None]
    x = x if skip is None else x + skip
    if isinstance(slope, torch.Tensor):
        return torch.nn.functional.prelu(x, slope)
    return torch.nn.functional.leaky_relu(x, slope)


def shapes(n, w):
    return [(n, 8, 4, w), (8,), (8,), (n, 8, 4, w), (8,)]


PROBLEMS = [
    Problem(conv_epilogue, lambda n, w: shapes(n, w)[:4], (0.2,)),
    Problem(conv_epilogue, shapes),
    Problem(conv_epilogue, lambda n, w: shapes(n, w)[:2]),
    Problem(conv_epilogue, lambda n, w: shapes(n, w)[:1], (None, None, None, 0.0)),
]
