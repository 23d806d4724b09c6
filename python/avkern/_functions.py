"""The public functions. Each puts its arguments in the op table's order, and the rest is shared."""

import operator
import sys
from typing import Any, Literal, TypeVar

from avkern import _arrays
from avkern._table import OPS

Array = TypeVar("Array")

_MAX_RADIUS = 64
_SPLAT_MODES = ("sum", "avg", "linear", "soft")  # in the order of avk_splat_mode
_SPLAT_EPS = ("add", "zero", "clip")  # in the order of avk_splat_eps


def _layer(array: object) -> Any:
    """The module that serves this kind of array. torch.compile traces through the import."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(array, torch.Tensor):
        return _arrays
    import avkern.torch._calls

    return avkern.torch._calls


def _radius(op: str, radius: int) -> int:
    if not 0 <= radius <= _MAX_RADIUS:
        raise ValueError(f"{op}: radius is {radius}, expected a number from 0 to {_MAX_RADIUS}")
    return operator.index(radius)


def _choice(name: str, value: str, choices: tuple[str, ...]) -> int:
    if value not in choices:
        raise ValueError(f"softsplat: {name} is {value!r}, expected one of {', '.join(choices)}")
    return choices.index(value)


def _call(name: str, inputs: tuple[Array | None, ...], *scalars: float) -> Array:
    return _layer(inputs[0]).call(OPS[name], inputs, scalars)  # type: ignore[no-any-return]


def sepconv(x: Array, ver: Array, hor: Array, compensated: bool = False) -> Array:
    """Adaptive separable convolution, with gradients for `x`, `ver` and `hor`.

    `out[n,c,y,x] = sum over i, j of x[n,c,y+i,x+j] * ver[n,i,y,x] * hor[n,j,y,x]`

    Args:
        x: `[N, C, at least H+I-1, at least W+J-1]`.
        ver: `[N, I, H, W]`, each pixel's vertical taps.
        hor: `[N, J, H, W]`, each pixel's horizontal taps.
        compensated: Slower sums that are accurate to the last bit or two.

    Returns:
        `[N, C, H, W]`.
    """
    return _call("sepconv", (x, ver, hor), 1 if compensated else 0)


def costvol(one: Array, two: Array, radius: int = 4) -> Array:
    """The L1 cost volume, with gradients for both images. The slope at a tie is +1.

    `out[n, (dy+r)(2r+1) + dx+r, y, x] = mean over c of |one[n,c,y,x] - two[n,c,y+dy,x+dx]|`

    Args:
        one: `[N, C, H, W]`.
        two: The same shape; 0 outside the image.
        radius: r, from 0 to 64.

    Returns:
        `[N, (2r+1)**2, H, W]`.
    """
    return _call("costvol", (one, two), _radius("costvol", radius))


def correlation(one: Array, two: Array, radius: int = 4) -> Array:
    """The correlation volume: `costvol` with a product in place of the absolute difference."""
    return _call("correlation", (one, two), _radius("correlation", radius))


def alias_free_snake(
    x: Array,
    alpha: Array,
    beta: Array | None = None,
    up: Array | None = None,
    down: Array | None = None,
    logscale: bool = True,
) -> Array:
    """BigVGAN's anti-aliased activation, with gradients for `x`, `alpha` and `beta`.

    Each row is upsampled twofold, passed through `u + sin(a * u)**2 / (b + 1e-9)` and downsampled.
    The parameters are float32 or of `x`'s type, and on `x`'s device or the CPU.

    Args:
        x: `[N, C, T]`.
        alpha: `[C]`, which gives a.
        beta: `[C]`, which gives b; by default `alpha`.
        up: The `[12]` taps of the upsampling filter; by default the standard Kaiser filter.
        down: The same for downsampling.
        logscale: Whether a and b are `exp(alpha)` and `exp(beta)`, or the values as they are.

    Returns:
        `[N, C, T]`.
    """
    return _call("alias_free_snake", (x, alpha, beta, up, down), 0 if logscale else 1)


def balance(
    x: Array,
    min_mean: float,
    max_mean: float,
    min_rms: float,
    max_rms: float,
    grad_scale: float,
    channel_dim: int,
) -> Array:
    """Zipformer's Balancer: the identity, whose backward is `balancer_backward`.

    The result shares `x`'s memory.
    """
    scalars = (min_mean, max_mean, min_rms, max_rms, grad_scale, channel_dim)
    return _layer(x).balance(x, scalars)  # type: ignore[no-any-return]


def balancer_backward(
    x: Array,
    grad: Array,
    min_mean: float,
    max_mean: float,
    min_rms: float,
    max_rms: float,
    grad_scale: float,
    channel_dim: int,
) -> Array:
    """Nudges the gradient of each channel of `x` whose statistics are outside their limits.

    Where a pair of limits is crossed, the upper one wins.

    Args:
        x: The activations, of any shape and floating-point type.
        grad: Their gradient, of the same shape.
        min_mean: The lower limit on a channel's mean / std.
        max_mean: The upper limit on it.
        min_rms: The lower limit on a channel's RMS.
        max_rms: The upper limit on it.
        grad_scale: The nudge's RMS, relative to `abs(grad)`.
        channel_dim: The channels' dimension; negative counts from the end.

    Returns:
        The new gradient, with the type and memory order of `grad`.
    """
    scalars = (min_mean, max_mean, min_rms, max_rms, grad_scale, channel_dim)
    return _call("balancer_backward", (x, grad), *scalars)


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
    values: Array | None = _layer(latent).per_item(alpha, latent)
    number: Any = alpha if values is None else 0.0
    return _call("denoise_step", (latent, noise, values), number)


def softsplat(
    x: Array,
    flow: Array,
    metric: Array | None = None,
    mode: Literal["sum", "avg", "linear", "soft"] = "sum",
    eps: Literal["add", "zero", "clip"] = "add",
    deterministic: bool | None = None,
) -> Array:
    """Forward warping, with gradients for `x`, `flow` and `metric`.

    Each pixel adds itself, bilinearly, to the four pixels around its position plus its flow.

    Args:
        x: `[N, C, H, W]`.
        flow: `[N, 2, H, W]`, horizontal then vertical; float32 or of `x`'s type.
        metric: `[N, 1, H, W]` in the modes "linear" and "soft", and None in the others.
        mode: "sum" only adds. "avg", "linear" and "soft" weight each pixel by 1, `metric` and
            `exp(metric)`, and divide by the total weight that lands.
        eps: Guards that division: "add" adds 1e-7, "zero" turns 0 into 1, "clip" raises to 1e-7.
        deterministic: Whether to give the same bits on every run, at some cost in time. By
            default tensors follow `torch.use_deterministic_algorithms`.

    Returns:
        `[N, C, H, W]`.
    """
    if deterministic is None:
        deterministic = _layer(x).is_deterministic()
    choices = _choice("mode", mode, _SPLAT_MODES), _choice("eps", eps, _SPLAT_EPS)
    return _call("softsplat", (x, flow, metric), *choices, 1 if deterministic else 0)


def adacof(x: Array, weight: Array, offset_y: Array, offset_x: Array, dilation: int = 1) -> Array:
    """Adaptive collaboration of flows, with gradients for all four arrays.

    Each pixel is a weighted sum of K * K bilinear samples of `x`. Offsets are truncated toward
    zero, not floored, and each corner is clamped to the image.

    Args:
        x: `[N, C, H + (K-1) * dilation, W + (K-1) * dilation]`, usually; any size is accepted.
        weight: `[N, K * K, H, W]`.
        offset_y: Each tap's vertical offset, of the same shape.
        offset_x: Each tap's horizontal offset, of the same shape.
        dilation: The distance between taps.

    Returns:
        `[N, C, H, W]`.
    """
    return _call("adacof", (x, weight, offset_y, offset_x), dilation)


def distance_transform(mask: Array) -> Array:
    """The Euclidean distance to the nearest set pixel, capped at the diagonal. It has no gradient.

    Args:
        mask: `[N, H, W]`, clamped to [0, 1]; a grey pixel adds `(1 - mask) * (H**2 + W**2)` to the
            squared distance.

    Returns:
        `[N, H, W]`, of `mask`'s type, or float32 for a boolean or integer mask.
    """
    mask = _layer(mask).as_floating(mask)
    return _call("distance_transform", (mask,))
