"""The alias-free Snake activation of BigVGAN and its copies.

The copies share no class and few attribute names, so a module is known by what it holds: one or two
vectors with a value for each channel, and the filters. Which vector is alpha, which filter
upsamples, and whether the vectors are logarithms, is found by running it.
"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from typing import NamedTuple

import torch
from torch import nn

import avkern

from ._family import Skip
from ._replace import Plan, Replacement, _new, parameters
from ._snapshot import Weights, tensors
from ._trial import Mismatch, NoThresholds, compare, real, stand_in

_NAME = "alias_free_snake"
_TAPS = 12
_MOST_TENSORS = 8  # an activation has four; a module with a few more is still reported
_TYPES = (torch.float32, torch.float16, torch.bfloat16, torch.float64)

# The size of a, the size of b, the length of a row, and whether the module is in training mode.
# A b near 0 exposes another epsilon. Rows of 9 have a sample that neither end's padding reaches.
_ROUNDS = ((1, 1, 9, False), (-1, -1, 12, True), (1e4, 1e4, 9, False), (1e-9, 1e-9, 9, False))


class Layout(NamedTuple):
    """Models that release 1.0.0 pickled name this class, and `_new_patched`."""

    alpha: tuple[str, ...]
    beta: tuple[str, ...] | None
    up: tuple[str, ...]
    down: tuple[str, ...]
    logscale: bool


_new_patched = _new


@dataclasses.dataclass(frozen=True)
class _Fused:
    """Where a module keeps the arguments of `alias_free_snake`, and what type it returns."""

    alpha: str
    beta: str | None
    up: str
    down: str
    logscale: bool
    promotes: bool = False  # whether weights wider than the data widen the result
    autocasts: bool = False  # whether the result has autocast's type, as a convolution's does

    def run(self, weights: Weights, x: torch.Tensor) -> torch.Tensor:
        alpha, up, down = weights[self.alpha], weights[self.up], weights[self.down]
        dtype, kind = x.dtype, x.device.type
        if x.ndim != 3 or alpha.numel() not in (1, x.shape[1]) or dtype not in _TYPES:
            return NotImplemented  # type: ignore[no-any-return]
        if (up.requires_grad or down.requires_grad) and torch.is_grad_enabled():
            return NotImplemented  # type: ignore[no-any-return]
        if self.autocasts and torch.is_autocast_enabled(kind) and dtype != torch.float64:
            dtype = torch.get_autocast_dtype(kind)
        elif self.promotes and alpha.dtype != dtype:
            dtype = torch.promote_types(dtype, alpha.dtype)
        if dtype != x.dtype:
            x = x.to(torch.promote_types(dtype, x.dtype))
        beta = None if self.beta is None else _vector(weights[self.beta], x)
        y = avkern.alias_free_snake(
            x, _vector(alpha, x), beta, _vector(up, x), _vector(down, x), self.logscale
        )
        return y if y.dtype == dtype else y.to(dtype)


def _vector(tensor: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    vector = tensor if tensor.ndim == 1 else tensor.flatten()
    if vector.dtype not in (x.dtype, torch.float32):
        vector = vector.float()  # LTX-2 runs bfloat16 weights on float32 data
    return vector.expand(x.shape[1]) if vector.shape[0] == 1 else vector


def _roles(weights: Weights) -> tuple[list[str], list[str]] | None:
    """The names of the vectors and of the filters, if there are such, not all in one part."""

    def is_rate(name: str) -> bool:
        leaf = name.removesuffix(".original").rpartition(".")[2]  # that of a parametrization
        return "alpha" in leaf or "beta" in leaf

    rates = sorted(filter(is_rate, weights), key=lambda name: "beta" in name)
    rows = [
        name
        for name, tensor in weights.items()
        if name not in rates and tensor.shape[-1:] == (tensor.numel(),) and tensor.numel() > 1
    ]
    filters = [name for name in rows if not name.endswith(("bias", "weight"))]
    if len(filters) != 2 or not rates:
        filters = [name for name in rows if weights[name].numel() == _TAPS]
    if len(filters) > 2 or not rates:
        filters = [name for name in filters if not isinstance(weights[name], nn.Parameter)]
    if not rates and len(filters) == 2 and not any("running" in name for name in filters):
        rates = [name for name, tensor in weights.items() if isinstance(tensor, nn.Parameter)]
    if len(rates) not in (1, 2) or len(filters) not in (1, 2):
        return None
    if len({name.partition(".")[0] for name in rates + filters}) == 1:
        return None
    return rates, filters


def _resembles(module: nn.Module) -> bool:
    if "snake" in type(module).__name__.lower() and module._parameters:
        return True
    weights = dict(itertools.islice(tensors(module), _MOST_TENSORS + 1))
    return len(weights) <= _MOST_TENSORS and _roles(weights) is not None


def _recognise(module: nn.Module, weights: Weights, generator: torch.Generator) -> Plan:
    roles = _roles(weights)
    if roles is None:
        raise Skip("it is not a Snake between two resampling filters")
    rates, filters = roles
    for name in weights:
        if name not in rates + filters:
            raise Skip(f"it holds {name} besides a Snake and its filters")
    taps = [weights[name].numel() for name in filters]
    if set(taps) != {_TAPS}:
        raise Skip(f"its filters have {' and '.join(map(str, taps))} taps, not {_TAPS}")
    if any(weights[name].requires_grad for name in filters):
        raise Skip("its filters are trained, and avkern has no gradient for them")
    named = list(parameters(module).values())
    if not named or any(p.default is p.empty for p in named[1:]):
        raise Skip("its forward does not take just one tensor")
    # BigVGAN's switch between its CUDA extension and the PyTorch code that defines it.
    if vars(module).get("fused") is True:
        vars(module)["fused"] = False

    def check(fused: _Fused, values: Weights, length: int, training: bool = False) -> None:
        x = _signal(fused, values, length, generator)
        compare(module, values, [x], fused.run, training=training, trained=rates, function=_NAME)

    for fused in _readings(rates, filters):
        values = _drawn(fused, weights, 1, 1, generator)
        with contextlib.suppress(Mismatch):
            check(fused, values, _ROUNDS[0][2])
            break
    else:
        raise Skip(f"a trial shows that it computes another function than {_NAME}")
    for a, b, length, training in _ROUNDS[1:]:
        check(fused, _drawn(fused, weights, a, b, generator), length, training)
    own = real(weights)
    if own and all(_rate(fused, own[name]).abs().max() < 1e12 for name in rates):
        check(fused, own, _ROUNDS[0][2])
    x = _signal(fused, values, _ROUNDS[0][2], generator)
    for training in (False, True):
        twin, given = stand_in(module, values, training), x.clone().requires_grad_()
        with torch.enable_grad(), NoThresholds():
            twin.forward(given)
    return Plan(_with_types(fused, twin, x).run, (named[0].name,), has_gradients=True)


def _readings(rates: list[str], filters: list[str]) -> list[_Fused]:
    """Every way to give the tensors their roles, the usual one first."""
    return [
        _Fused(order[0], order[1] if order[1:] else None, pair[0], pair[-1], logscale)
        for order in itertools.permutations(rates)
        for pair in itertools.permutations(filters)
        for logscale in (True, False)
    ]


def _drawn(
    fused: _Fused, weights: Weights, a: float, b: float, generator: torch.Generator
) -> Weights:
    """Random tensors in place of the module's own.

    Its own prove little: the usual filters are equal and symmetric, and alpha and beta start equal.
    """
    values = {
        name: torch.rand(tensor.shape, generator=generator, dtype=torch.float32) + 0.5
        for name, tensor in weights.items()
    }
    for name in {fused.up, fused.down}:
        values[name] /= _TAPS
    for rate, size in ((fused.alpha, a), (fused.beta, b)):
        if rate is not None and fused.logscale and size > 0:
            values[rate] += torch.tensor(float(size)).log()
        elif rate is not None:
            values[rate] *= size
    return values


def _rate(fused: _Fused, stored: torch.Tensor) -> torch.Tensor:
    return (stored.exp() if fused.logscale else stored).reshape(-1, 1)


def _signal(
    fused: _Fused, values: Weights, length: int, generator: torch.Generator
) -> torch.Tensor:
    """Samples that span a few periods of each channel's sine, so that rounding stays small."""
    a = _rate(fused, values[fused.alpha]).abs().clamp(min=1e-9)
    return 8 * (torch.rand(2, len(a), length, generator=generator, dtype=a.dtype) - 0.5) / a


def _with_types(fused: _Fused, twin: nn.Module, x: torch.Tensor) -> _Fused:
    """Adds what the module, with float32 weights, makes of other types."""
    promotes = autocasts = False
    with contextlib.suppress(RuntimeError):  # most copies refuse, and then the data's type is kept
        promotes = twin.forward(x.bfloat16()).dtype == torch.float32
    with contextlib.suppress(RuntimeError), torch.autocast("cpu", torch.bfloat16):
        autocasts = twin.forward(x).dtype == torch.bfloat16
    return dataclasses.replace(fused, promotes=promotes, autocasts=autocasts)


FAMILY = Replacement(_NAME, _resembles, _recognise, unwatched=frozenset({"fused"}))
