"""BigVGAN's anti-aliased activation in plain PyTorch."""

import torch
import torch.nn.functional as F

from ops.problem import Problem


def kaiser_sinc_filter(dtype=torch.float32):
    """The 12-tap low-pass filter of a 2x alias-free activation: cutoff 0.25, half width 0.3."""
    attenuation = 2.285 * 5 * torch.pi * 1.2 + 7.95
    window = torch.kaiser_window(
        12, periodic=False, beta=0.1102 * (attenuation - 8.7), dtype=torch.float64
    )
    taps = window * torch.sinc(0.5 * (torch.arange(12, dtype=torch.float64) - 5.5))
    return (taps / taps.sum()).to(dtype)


def alias_free_snake(
    x, alpha, beta=None, up=None, down=None, logscale=True, causal="none", bias=None
):
    channels, length = x.shape[1:]
    x = x if bias is None else x + bias[:, None]
    beta = alpha if beta is None else beta
    up, down = (
        kaiser_sinc_filter(x.dtype).to(x.device) if taps is None else taps for taps in (up, down)
    )
    if logscale:
        alpha, beta = alpha.exp(), beta.exp()
    margin, start = (0, 0) if causal == "both" else (5, 15)
    x = F.pad(x, (margin, margin), "replicate")
    u = F.conv_transpose1d(x, up.expand(channels, 1, 12), stride=2, groups=channels)
    u = 2 * u.narrow(2, start, 2 * length)
    u = u + torch.sin(u * alpha[:, None]) ** 2 / (beta[:, None] + 1e-9)
    u = F.pad(u, (5, 6) if causal == "none" else (11, 0), "replicate")
    return F.conv1d(u, down.expand(channels, 1, 12), stride=2, groups=channels)


PROBLEMS = [
    Problem(alias_free_snake, lambda n, w: [(n, 3, w), (3,), (3,), (12,), (12,)], trained=3),
    Problem(alias_free_snake, lambda n, w: [(n, 3, w), (3,)], trained=2),
    Problem(alias_free_snake, lambda n, w: [(n, 3, w), (3,), (3,)], (None, None, False), trained=3),
    Problem(alias_free_snake, lambda n, w: [(n, 3, w), (3,)], (None, None, None, True, "both"), 2),
]
