"""The trial: a module's own code against avkern's, on the CPU, leaving no trace.

The module itself is never run. A stand-in is, which has its classes and settings, no hooks, and the
tensors that the trial chooses.
"""

from __future__ import annotations

import contextlib
import copy
import random
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes

import avkern

from ._family import Skip
from ._snapshot import BOOKKEEPING, Weights, dotted, is_value, own_tensors

# Float32 evaluations of one formula differ by about 1e-6 of the result's size, and different
# formulas by far more. A weight's gradient is a sum that cancels.
TOLERANCE = 1e-4
_GRADIENT_SLACK = 10
_SMALLEST = 1e-30  # below which a processor may flush to zero
_LARGEST_WEIGHT = 1e4  # above which it is taken for memory that has not been loaded yet


class Mismatch(Skip):
    """The two results differ, so another reading of the module may yet pass."""


@contextlib.contextmanager
def trial() -> Iterator[torch.Generator]:
    """Runs a model's code on the CPU, apart from the caller's modes and random streams."""
    python, numpy = random.getstate(), _numpy_state()
    try:
        with (
            avkern.use("cpu"),
            torch.device("cpu"),
            torch.autocast("cpu", enabled=False),
            torch.inference_mode(False),
            torch.no_grad(),
            _disable_current_modes(),
            torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, lambda x: x),
            torch.random.fork_rng(devices=[]),
        ):
            yield torch.Generator().manual_seed(0)
    except Skip:
        raise
    except Exception as error:
        raise Skip(f"a trial on the CPU raised {type(error).__name__}: {error}") from error
    finally:
        random.setstate(python)
        if numpy:
            sys.modules["numpy.random"].set_state(numpy)


def _numpy_state() -> Any:
    numpy = sys.modules.get("numpy.random")
    return numpy and numpy.get_state()


@contextlib.contextmanager
def no_draws() -> Iterator[None]:
    """Skips a module whose code, run inside, draws random numbers: the fast path would not."""

    def streams() -> tuple[Any, ...]:
        numpy = _numpy_state()
        return (
            torch.get_rng_state(),
            random.getstate(),
            numpy and (numpy[1].tobytes(), numpy[2:]),
        )

    before = streams()
    yield
    after = streams()
    if not torch.equal(before[0], after[0]) or before[1:] != after[1:]:
        raise Skip("it draws random numbers")


def real(weights: Weights) -> Weights | None:
    """Float32 copies on the CPU, unless the weights are offloaded or not loaded yet."""
    if any(tensor.is_meta or not tensor.numel() for tensor in weights.values()):
        return None
    copies = {
        name: tensor.detach().to("cpu", torch.float32, copy=True)
        for name, tensor in weights.items()
    }
    is_loaded = all(tensor.abs().max() <= _LARGEST_WEIGHT for tensor in copies.values())
    return copies if is_loaded else None


def stand_in(module: nn.Module, weights: Weights, training: bool = False) -> nn.Module:
    """An unpatched copy of the module with other tensors; any not given are on `meta`."""
    memo: dict[int, Any] = {}
    twins: dict[str, tuple[nn.Module, nn.Module]] = {}
    for path, part in module.named_modules(remove_duplicate=False):
        twins[path] = part, object.__new__(type(part))
        memo.setdefault(id(part), twins[path][1])
    for path, (part, twin) in twins.items():
        nn.Module.__init__(twin)
        state, held = vars(twin), own_tensors(part)
        for name, value in vars(part).items():
            if name not in BOOKKEEPING and name not in held and name != "forward":
                state[name] = copy.deepcopy(value, memo)
        state["training"] = training
        for name, child in part._modules.items():
            twin._modules[name] = None if child is None else twins[dotted(path, name)][1]
        twin._parameters = dict.fromkeys(part._parameters)
        twin._buffers = dict.fromkeys(part._buffers)
        for name, tensor in held.items():
            store: Any = twin._buffers if name in part._buffers else state
            store = twin._parameters if name in part._parameters else store
            key = dotted(path, name)
            store[name] = (
                weights[key] if key in weights else torch.empty_like(tensor, device="meta")
            )
    return twins[""][1]


def _state(module: nn.Module, unwatched: Collection[str]) -> dict[str, Any]:
    """Everything that a call could leave behind, in a form that compares."""

    def frozen(value: Any, depth: int = 3) -> Any:
        if isinstance(value, torch.Tensor):
            return id(value), value._version
        if is_value(value):
            return copy.deepcopy(value)
        if isinstance(value, nn.Module) or not depth:
            return id(value)
        if isinstance(value, dict):
            return {key: frozen(item, depth - 1) for key, item in value.items()}
        if isinstance(value, Collection) and not hasattr(value, "shape"):
            return [frozen(item, depth - 1) for item in value]
        return id(value), frozen(getattr(value, "__dict__", None), depth - 1)

    return {
        dotted(path, name): frozen(value)
        for path, part in module.named_modules()
        for name, value in {**part._parameters, **part._buffers, **vars(part)}.items()
        if name not in BOOKKEEPING and name not in unwatched
    }


def _leaves(result: Any) -> list[Any]:
    if isinstance(result, dict):
        return [list(result), *_leaves(list(result.values()))]
    if isinstance(result, tuple | list):
        return [len(result), *(leaf for item in result for leaf in _leaves(item))]
    return [result]


def agree(theirs: Any, ours: Any, tolerance: float = TOLERANCE) -> bool:
    """Whether two results, which may be lists or dicts of tensors, come from the same formula."""

    def alike(a: Any, b: Any) -> bool:
        if not isinstance(a, torch.Tensor) or not isinstance(b, torch.Tensor):
            return type(a) is type(b) and bool(a == b)
        if (a.shape, a.dtype) != (b.shape, b.dtype):
            return False
        return bool((a - b).abs().max() <= tolerance * b.abs().max() + _SMALLEST)

    left, right = _leaves(theirs), _leaves(ours)
    return len(left) == len(right) and all(map(alike, left, right))


def compare(
    module: nn.Module,
    weights: Weights,
    arguments: Sequence[Any],
    ours: Callable[..., Any],
    *,
    training: bool = False,
    trained: Collection[str] | None = None,
    unwatched: Collection[str] = (),
    tolerance: float = TOLERANCE,
    function: str,
) -> None:
    """Raises Skip unless `module`, with `weights`, gives `ours(weights, *arguments)` twice running.

    Args:
        trained: The weights whose gradients are compared, with those of the arguments. With None,
            no backward is run.
        unwatched: Attributes that the module may write, such as a cache of sampling grids.
        function: What the reasons call `ours`.
    """
    weights = {
        name: tensor.detach().clone().requires_grad_(name in (trained or ()))
        for name, tensor in weights.items()
    }
    arguments = [
        x.detach().requires_grad_(trained is not None) if isinstance(x, torch.Tensor) else x
        for x in arguments
    ]
    twin = stand_in(module, weights, training)
    before = _state(twin, unwatched)
    with torch.set_grad_enabled(trained is not None):
        expected = ours(weights, *arguments)
        for _ in range(2):
            given = [x.clone() if isinstance(x, torch.Tensor) else x for x in arguments]
            with no_draws():
                theirs = twin.forward(*given)
            after = _state(twin, unwatched)
            for name in (*after, *before):
                if name not in before or name not in after or before[name] != after[name]:
                    raise Skip(f"it keeps state between calls, in {name}")
            if any(isinstance(x, torch.Tensor) and x._version for x in given):
                raise Skip("it writes to its input")
            if not agree(theirs, expected, tolerance):
                raise Mismatch(f"a trial shows that it computes another function than {function}")
    if trained is None:
        return
    sources = {f"argument {index + 1}": x for index, x in enumerate(arguments)} | weights
    sources = {name: x for name, x in sources.items() if getattr(x, "requires_grad", False)}
    for name, a, b in zip(
        sources, *(_gradients(y, sources) for y in (theirs, expected)), strict=True
    ):
        if not agree(a, b, _GRADIENT_SLACK * tolerance):
            raise Skip(f"a trial shows that its gradient for {name} is not that of {function}")


def _gradients(y: torch.Tensor, sources: Weights) -> Sequence[torch.Tensor | None]:
    if not y.requires_grad:
        return [None] * len(sources)
    grad = torch.rand(y.shape, dtype=y.dtype, generator=torch.Generator().manual_seed(1)) + 0.5
    return torch.autograd.grad(y, list(sources.values()), grad, allow_unused=True)


_THRESHOLDS = {
    *("clamp", "clamp_min", "clamp_max", "clip", "hardtanh", "threshold", "nan_to_num"),
    *("minimum", "maximum", "fmin", "fmax", "min", "max", "where", "masked_fill"),
    *("lt", "le", "gt", "ge", "isfinite", "isnan", "isinf", "item", "tolist", "register_hook"),
}


def refuse_threshold(name: str) -> None:
    if name.strip("_") in _THRESHOLDS:
        raise Skip(f"it calls {name}, which may act on values that a trial does not reach")


class NoThresholds(TorchFunctionMode):
    """Skips a module whose code, run inside, could act only on values that no trial has drawn."""

    def __init__(self, reached: Collection[tuple[float, float]] = ()) -> None:
        """`reached` are the bounds of clamps that the trial's values do cross."""
        super().__init__()
        self._reached = reached

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "").strip("_")
        bounds = (*args[1:], *(kwargs or {}).values())
        if not (name == "clamp" and is_value(bounds) and bounds in self._reached):
            refuse_threshold(name)
        return func(*args, **kwargs or {})
