"""BigVGAN's anti-aliased activation."""

from typing import Literal

from avkern._dispatch import Array, call, choice, declare, flag

_OP = declare("alias_free_snake")
CAUSAL = ("none", "down", "both")  # in the order of avk_causal


def alias_free_snake(
    x: Array,
    alpha: Array,
    beta: Array | None = None,
    up: Array | None = None,
    down: Array | None = None,
    logscale: bool = True,
    causal: Literal["none", "down", "both"] = "none",
    *,
    bias: Array | None = None,
    keep_layout: bool = False,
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
        causal: Which filters look only backward. With "both", `x` is 0 before the row.
        bias: `[C]`, added to `x` first, as a convolution's is. It has no gradient.
        keep_layout: Whether the result takes the first argument's memory order, not row-major.

    Returns:
        `[N, C, T]`.
    """
    form = choice(_OP, "causal", causal, CAUSAL)
    return call(_OP, (x, alpha, beta, up, down, bias), flag(not logscale), form, flag(keep_layout))
