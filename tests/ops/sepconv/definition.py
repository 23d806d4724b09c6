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


PROBLEMS = [
    Problem(sepconv, lambda n, w: [(n, 3, 6, w + 4), (n, 3, 4, w), (n, 5, 4, w)], trained=3)
]
