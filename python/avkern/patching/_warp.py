"""The backward warps that models write with `grid_sample`, each normalising its grid its own way.

A function of an image and a flow is put to the trial when its model is patched. One that is also
given its grid can only be tried with that grid, so it is tried at the first call with each.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
from typing import Any, Literal

import torch

import avkern

from ._family import Skip
from ._higher_order import with_higher_orders
from ._overlay import OnTheCpu, globals_of
from ._rebind import Substitution
from ._serving import Verdicts, is_ordinary, is_transformed, serves, warn_once
from ._trial import NoThresholds, agree, no_draws

Padding = Literal["border", "zeros"]
_PADDINGS: tuple[Padding, ...] = ("border", "zeros")
_TYPES = (torch.float32, torch.float16, torch.bfloat16, torch.float64)
_SHAPES = ((2, 3, 9, 14), (1, 5, 8, 8))


def _samples(function: Any, depth: int = 2) -> bool:
    helpers = filter(inspect.isfunction, globals_of(function) if depth else ())
    return "grid_sample" in function.__code__.co_names or any(
        _samples(helper, depth - 1) for helper in helpers
    )


def _resembles(value: Any) -> bool:
    return (
        inspect.isfunction(value)
        and "warp" in value.__name__.lower()
        and value.__code__.co_argcount >= 2
        and _samples(value)
    )


def _check(original: Any, padding: Padding, generator: torch.Generator) -> None:
    for shape in _SHAPES * 2:
        x = (torch.randn(shape, generator=generator) * 100).requires_grad_()
        flow = (torch.randn(shape[0], 2, *shape[2:], generator=generator) * 4).requires_grad_()
        grad = torch.randn(shape, generator=generator)
        with torch.enable_grad():
            given = x.clone(), flow.clone()
            with no_draws(), NoThresholds():
                theirs = original(*given)
            ours = avkern.warp(x, flow, padding)
        if any(tensor._version for tensor in given):
            raise Skip("it writes to its input")
        if not agree(theirs, ours):
            raise Skip("a trial shows that it computes another function than warp")
        slopes = [
            torch.autograd.grad(y, (x, flow), grad, allow_unused=True) for y in (theirs, ours)
        ]
        if not agree(slopes[0], slopes[1]):
            raise Skip("a trial shows that its gradients are not those of warp")


def _fits(x: Any, flow: Any) -> bool:
    return (
        isinstance(x, torch.Tensor)
        and not is_transformed()
        and serves(x)
        and is_ordinary(flow)
        and x.ndim == 4
        and flow.shape == (x.shape[0], 2, *x.shape[2:])
        and flow.device == x.device
        and x.dtype in _TYPES
        and flow.dtype in _TYPES
        and min(x.shape[1:]) > 0
    )


def _warped(
    original: Any, x: torch.Tensor, flow: torch.Tensor, padding: Padding, widens: bool
) -> Any:
    """`widens`: whether autocast makes the original's result float32, as it does grid_sample's."""
    is_wide = widens and x.dtype != torch.float64 and torch.is_autocast_enabled(x.device.type)
    with (
        torch.autocast(x.device.type, enabled=False)
        if torch._C._is_any_autocast_enabled()
        else contextlib.nullcontext()
    ):
        result = avkern.warp(x.float() if is_wide else x, flow, padding)
    return with_higher_orders(result, original, (x, flow)) if result.requires_grad else result


def _of_two(original: Any, generator: torch.Generator) -> Any:
    on_cpu = OnTheCpu()(original)
    x, far = torch.ones(1, 1, 4, 4), torch.full((1, 2, 4, 4), 9.0)
    padding: Padding = "border" if agree(on_cpu(x, far.clone()), x) else "zeros"
    _check(on_cpu, padding, generator)
    widens = True
    with contextlib.suppress(RuntimeError), torch.autocast("cpu", torch.bfloat16):
        widens = on_cpu(x.bfloat16(), far.bfloat16()).dtype == torch.float32

    @functools.wraps(original)
    def warp(*args: Any, **kwargs: Any) -> Any:
        names = original.__code__.co_varnames[len(args) : 2]
        pair: tuple[Any, ...] = (*args, *map(kwargs.get, names))
        if len(args) + len(kwargs) == 2 and _fits(*pair):
            return _warped(original, pair[0], pair[1], padding, widens)
        return original(*args, **kwargs)

    return warp


def _agrees(original: Any, like: torch.Tensor, grids: tuple[Any, ...], padding: Padding) -> bool:
    """On a smooth pattern, since the original's float32 grid errs by more the larger it is."""
    height, width = like.shape[2:]
    rows, columns = (
        torch.arange(size, device=like.device, dtype=torch.float32) for size in (height, width)
    )
    phases = rows[:, None] * 0.7 + columns * 0.9
    x, flow = (
        phases.sin()[None, None] + 2,
        torch.stack([(phases * 0.37).sin(), (phases * 0.53).cos()])[None] * 3,
    )
    with torch.no_grad(), contextlib.suppress(RuntimeError):
        return agree(
            original(x.clone(), flow.clone(), *grids),
            avkern.warp(x, flow, padding),
            1e-4 + 4e-7 * max(height, width),
        )
    return False


def _of_more(original: Any) -> Any:
    verdicts = {padding: Verdicts() for padding in _PADDINGS}

    @functools.wraps(original)
    def warp(*args: Any, **kwargs: Any) -> Any:
        grids = args[2:]
        is_plain = (
            grids and not kwargs and all(is_ordinary(x) and not x.requires_grad for x in grids)
        )
        if not is_plain or not _fits(*args[:2]) or torch._C._is_any_autocast_enabled():
            return original(*args, **kwargs)
        x, flow = args[:2]
        for padding, known in verdicts.items():
            if known.ask(
                grids, x.shape[2:], functools.partial(_agrees, original, x, grids, padding)
            ):
                return _warped(
                    lambda *pair: original(*pair, *grids), x, flow, padding, widens=False
                )
        warn_once(
            f"avkern has not confirmed that {original.__name__} is its warp on the grid that "
            "it is given, so the model's own code runs"
        )
        return original(*args)

    return warp


def _substitute(original: Any, generator: torch.Generator) -> Any:
    required = original.__code__.co_argcount - len(original.__defaults__ or ())
    return _of_more(original) if required > 2 else _of_two(original, generator)


SUBSTITUTION = Substitution("warp", _resembles, _substitute)
