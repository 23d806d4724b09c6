"""Forward warping."""

from typing import Literal

from avkern._dispatch import Array, call, choice, declare, flag, layer_of

_OP = declare("softsplat")
_MODES = ("sum", "avg", "linear", "soft")  # in the order of avk_splat_mode
_EPS = ("add", "zero", "clip")  # in the order of avk_splat_eps


def softsplat(
    x: Array,
    flow: Array,
    metric: Array | None = None,
    mode: Literal["sum", "avg", "linear", "soft"] = "sum",
    eps: Literal["add", "zero", "clip"] = "add",
    deterministic: bool | None = None,
    *,
    keep_layout: bool = False,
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
        keep_layout: Whether the result takes the first argument's memory order, not row-major.

    Returns:
        `[N, C, H, W]`.
    """
    if deterministic is None:
        deterministic = layer_of(x).is_deterministic()
    choices = choice(_OP, "mode", mode, _MODES), choice(_OP, "eps", eps, _EPS)
    return call(_OP, (x, flow, metric), *choices, flag(deterministic), flag(keep_layout))
