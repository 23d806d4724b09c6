"""A diffusion sampler's step."""

from avkern._dispatch import Array, call, declare, layer_of

_OP = declare("denoise_step")


def denoise_step(latent: Array, noise: Array, alpha: float | Array) -> Array:
    """`(latent - (1 - alpha) * noise) / sqrt(alpha + 1e-8)`, with gradients for both arrays.

    Args:
        latent: Any shape.
        noise: The same shape.
        alpha: A finite number that is not negative; or an array, read on the device, of one value
            or of one for each batch item.

    Returns:
        An array with the shape and memory order of `latent`.
    """
    values: Array | None = layer_of(latent).per_item(alpha, latent)
    number: Any = alpha if values is None else 0.0
    return call(_OP, (latent, noise, values), number)
