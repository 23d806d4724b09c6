"""The gradient of Zipformer's Balancer in plain PyTorch."""

import torch

from ops.problem import Problem, images


def balancer_backward(x, grad, min_mean, max_mean, min_rms, max_rms, grad_scale, channel_dim):
    if x.numel() == 0:
        return grad.clone()
    if x.ndim == 1:  # each element is a channel
        return balancer_backward(
            x[None], grad[None], min_mean, max_mean, min_rms, max_rms, grad_scale, 1
        )[0]
    wide = torch.promote_types(x.dtype, torch.float32)
    out_type, x, grad = grad.dtype, x.to(wide), grad.to(wide)
    dims = [d for d in range(x.ndim) if d != channel_dim % x.ndim]
    count = x.numel() // x.shape[channel_dim]
    var, mean = torch.var_mean(x, dims, correction=0, keepdim=True)
    second = var + mean * mean
    std, rms = var.clamp(min=1e-20).sqrt(), second.clamp(min=1e-20).sqrt()
    ratio = mean / std
    # The upper limit wins where the two are crossed.
    mean_push = torch.where(ratio > max_mean, 1, -(ratio < min_mean).to(wide))
    rms_push = torch.where(rms > max_rms, 1, -(rms < min_rms).to(wide))
    r = rms_push / (count * second.clamp(min=1e-20)) * (second >= 1e-20)
    a = r - mean_push * mean / (count * std**3) * (var >= 1e-20)
    b = mean_push / (count * std) + r * mean
    scale = grad_scale / (a * a * var + b * b).sqrt().clamp(min=1e-20)
    return (grad + grad.abs() * (scale * (a * (x - mean) + b))).to(out_type)


LIMITS = (-0.1, 0.1, 0.8, 1.2, 0.04)
PROBLEMS = [
    Problem(balancer_backward, images(3, 3), (*LIMITS, 1)),
    Problem(balancer_backward, images(3, 3), (*LIMITS, -1)),
]
