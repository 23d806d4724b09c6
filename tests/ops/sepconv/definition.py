"""Adaptive separable convolution in plain PyTorch."""

from ops.problem import Problem


def sepconv(x, ver, hor):
    height, width = ver.shape[2:]
    x = x[..., : width + hor.shape[1] - 1]
    taps = hor.permute(0, 2, 3, 1).unsqueeze(1)
    out = 0
    for fy in range(ver.shape[1]):
        windows = x[:, :, fy : fy + height].unfold(3, hor.shape[1], 1)
        out = out + ver[:, fy : fy + 1] * (windows * taps).sum(-1)
    return out


def as_one_expression(x, ver, hor):
    windows = x.unfold(2, ver.shape[1], 1).unfold(3, hor.shape[1], 1)
    down, across = (taps.permute(0, 2, 3, 1)[:, None] for taps in (ver, hor))
    return (windows * down[..., None] * across[..., None, :]).sum((-1, -2))


def for_compiler(definition, trained):
    """This form compiles to far better code, but x's gradient holds every window in memory."""
    return None if 0 in trained else as_one_expression


PROBLEMS = [
    Problem(sepconv, lambda n, w: [(n, 3, 6, w + 4), (n, 3, 4, w), (n, 5, 4, w)], trained=3)
]
