"""A diffusion sampler's step."""

from typing import Any

from avkern._dispatch import Array, call, declare, layer_of
from avkern._traceable import has_shape

_OP = declare("denoise_step")


def _check_alpha(alpha: Any, latent: Any) -> None:
    """One value for each frame or channel must not pass for one for each item."""
    shape, batch = tuple(alpha.shape), tuple(latent.shape[:1]) or (1,)
    if any(size != 1 for size in shape[1:]) or (shape and shape[0] not in (1, batch[0])):
        raise ValueError(
            f"denoise_step: alpha has shape {list(shape)}, expected a single value, or one for "
            f"each batch item as {list(batch)} or [{batch[0]}, 1, ...]"
        )


def denoise_step(latent: Array, noise: Array, alpha: float | Array) -> Array:
    """`(latent - (1 - alpha) * noise) / sqrt(alpha + 1e-8)`, with gradients for both arrays.

    Args:
        latent: Any shape.
        noise: The same shape.
        alpha: A finite number that is not negative; or an array, read on the device, of one value
            or of one for each batch item, as `[N]` or `[N, 1, ...]`.

    Returns:
        An array with the shape and memory order of `latent`.
    """
    if not isinstance(alpha, float) and has_shape(alpha) and has_shape(latent):
        _check_alpha(alpha, latent)
    values: Array | None = layer_of(latent).per_item(alpha, latent)
    number: Any = alpha if values is None else 0.0
    return call(_OP, (latent, noise, values), number)
