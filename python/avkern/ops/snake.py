"""The Snake activation of audio codecs."""

from avkern._dispatch import Array, call, declare, flag

_OP = declare("snake")


def snake(
    x: Array,
    alpha: Array,
    beta: Array | None = None,
    logscale: bool = True,
    *,
    bias: Array | None = None,
    keep_layout: bool = False,
) -> Array:
    """`x + sin(a * x)**2 / (b + 1e-9)`, with gradients for every array.

    The parameters are float32 or of `x`'s type, and on `x`'s device or the CPU.

    Args:
        x: `[N, C, T]`.
        alpha: `[C]`, which gives a.
        beta: `[C]`, which gives b; by default `alpha`.
        logscale: Whether a and b are `exp(alpha)` and `exp(beta)`, or the values as they are.
        bias: `[C]`, added to `x` first, as a convolution's is.
        keep_layout: Whether the result takes the first argument's memory order, not row-major.

    Returns:
        `[N, C, T]`.
    """
    return call(_OP, (x, alpha, beta, bias), flag(not logscale), flag(keep_layout))
