"""A resize that adds, in plain PyTorch."""

from ops.problem import Problem, resized


def resize_add(base, x, gain=1.0):
    return base + gain * resized(x, base.shape[2:])


def shapes(n, w):
    return [(n, 4, 4, w), (n, 4, 3, 5)]


PROBLEMS = [Problem(resize_add, shapes, (-2.0,)), Problem(resize_add, shapes)]
