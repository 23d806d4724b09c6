"""The Snake in plain PyTorch."""

from ops.problem import Problem


def snake(x, alpha, beta=None, logscale=True, bias=None):
    a, b = alpha[:, None], (alpha if beta is None else beta)[:, None]
    if logscale:
        a, b = a.exp(), b.exp()
    u = x if bias is None else x + bias[:, None]
    return u + (a * u).sin().square() / (b + 1e-9)


PROBLEMS = [
    Problem(snake, lambda n, w: [(n, 3, w), (3,), (3,)], trained=3),
    Problem(snake, lambda n, w: [(n, 3, w), (3,)], (None, False), trained=2),
]
