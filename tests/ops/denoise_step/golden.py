import torch

from goldens import both, draw


def cases():
    inputs = {"latent": draw(2, 3), "noise": draw(2, 3)}
    for alpha in (0, 0.3):
        both("denoise_step", f"shape=2x3 alpha={alpha}", inputs, list(inputs), [], alpha=alpha)
    batched = inputs | {"batch_alpha": torch.tensor([0.25, 0.875], dtype=torch.float64)}
    both("denoise_step", "shape=2x3 alpha=0 batch_alpha=1", batched, list(inputs), ["batch_alpha"])
