"""The Snake activation of audio codecs, and its alias-free forms in BigVGAN and its copies.

The copies share no class and few attribute names, so a module is known by what it holds: one or two
vectors with a value for each channel, and perhaps filters. Which vector is alpha, which filter
upsamples, whether the vectors are logarithms and which filters are causal is found by running it.
"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from typing import Any, NamedTuple

import torch
from torch import nn

import avkern
from avkern._table import OPS
from avkern.ops.alias_free_snake import CAUSAL

from ._family import Skip
from ._overlay import names_in, scripted_operators
from ._replace import Direct, Plan, Replacement, _new, sole_argument
from ._snapshot import Weights, dotted, own_tensors, tensors
from ._trial import Mismatch, NoThresholds, compare, real, refuse_threshold, stand_in

_TAPS = 12
_MOST_TENSORS = 8  # an activation has four; a module with a few more is still reported
_TYPES = (torch.float32, torch.float16, torch.bfloat16, torch.float64)

# The size of a, the size of b, the length of a row, and whether the module is in training mode.
# A b near 0 exposes another epsilon. Rows of 25 have samples that neither end's padding reaches.
_ROUNDS = ((1, 1, 9, False), (-1, -1, 25, True), (1e4, 1e4, 9, False), (1e-9, 1e-9, 9, False))


class Layout(NamedTuple):
    """Models that release 1.0.0 pickled name this class, and `_new_patched`."""

    alpha: tuple[str, ...]
    beta: tuple[str, ...] | None
    up: tuple[str, ...]
    down: tuple[str, ...]
    logscale: bool


_new_patched = _new


@dataclasses.dataclass(frozen=True)
class Reading:
    """Where a module keeps the arguments of its activation, and what type it returns."""

    alpha: str
    beta: str | None
    logscale: bool
    filters: tuple[str, ...] = ()  # up and down
    causal: Any = "none"
    promotes: bool = False  # whether weights wider than the data widen the result
    autocasts: bool = False  # whether the result has autocast's type, as a convolution's does

    @property
    def function(self) -> str:
        return "alias_free_snake" if self.filters else "snake"

    def under(self, path: str) -> Reading:
        """The same, for the weights of a module that has this one at `path`."""
        return dataclasses.replace(
            self,
            alpha=dotted(path, self.alpha),
            beta=self.beta and dotted(path, self.beta),
            filters=tuple(dotted(path, name) for name in self.filters),
        )

    def direct(self) -> Direct:
        scalars = (CAUSAL.index(self.causal), 0) if self.filters else (1,)
        weights = self.alpha, self.beta, *self.filters, None
        return Direct(OPS[self.function], weights, (int(not self.logscale), *scalars))

    def compute(self, weights: Weights, x: torch.Tensor, bias: torch.Tensor | None = None) -> Any:
        alpha = _vector(weights[self.alpha], x)
        beta = None if self.beta is None else _vector(weights[self.beta], x)
        if not self.filters:
            return avkern.snake(x, alpha, beta, self.logscale, bias=bias, keep_layout=True)
        up, down = _vector(weights[self.filters[0]], x), _vector(weights[self.filters[1]], x)
        return avkern.alias_free_snake(
            x, alpha, beta, up, down, self.logscale, self.causal, bias=bias
        )

    def __call__(self, weights: Weights, x: torch.Tensor) -> Any:
        alpha, dtype, kind = weights[self.alpha], x.dtype, x.device.type
        if x.ndim != 3 or alpha.numel() not in (1, x.shape[1]) or dtype not in _TYPES:
            return NotImplemented
        for name in self.filters:
            if weights[name].requires_grad and torch.is_grad_enabled():
                return NotImplemented
        is_cast = torch.is_autocast_enabled(kind) and dtype != torch.float64
        if self.autocasts and is_cast:
            dtype = torch.get_autocast_dtype(kind)
        elif self.promotes and alpha.dtype != dtype:
            dtype = torch.promote_types(dtype, alpha.dtype)
        if is_cast and not self.autocasts and dtype.itemsize == 2:
            return NotImplemented  # on a GPU, autocast widens some ways to write a square
        if dtype != x.dtype:
            x = x.to(torch.promote_types(dtype, x.dtype))
        y = self.compute(weights, x)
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


def _has_channel_filters(weights: Weights) -> bool:
    filters = [x for x in weights.values() if x.shape[1:] == (1, _TAPS) and len(x) > 1]
    return len(filters) == 2 and any("alpha" in name for name in weights)


def _resembles_alias_free(module: nn.Module) -> bool:
    weights = dict(itertools.islice(tensors(module), _MOST_TENSORS + 1))
    if len(weights) > _MOST_TENSORS:
        return False
    return _roles(weights) is not None or _has_channel_filters(weights)


def _resembles_plain(module: nn.Module) -> bool:
    own = own_tensors(module)
    if not own or "snake" in type(module).__name__.lower():
        return bool(own)
    if len(own) > 2 or module._modules:
        return False
    return len({"sin", "cos"} & names_in(type(module))) == 1  # an embedding has both


def _recognise_plain(module: nn.Module, weights: Weights, generator: torch.Generator) -> Plan:
    rates = sorted(own_tensors(module), key=lambda name: "beta" in name)[:2]
    _require_only(rates, weights, "the parameters of a Snake")
    if any(weights[name].numel() != max(weights[name].shape, default=1) for name in rates):
        raise Skip("its parameters are not one value for each channel")
    return _prove(module, weights, generator, rates, [])


def _recognise_alias_free(module: nn.Module, weights: Weights, generator: torch.Generator) -> Plan:
    if _has_channel_filters(weights):
        raise Skip("each channel has filters of its own")
    roles = _roles(weights)
    if roles is None:
        raise Skip("it is not a Snake between two resampling filters")
    rates, filters = roles
    _require_only(rates + filters, weights, "a Snake and its filters")
    taps = [weights[name].numel() for name in filters]
    if set(taps) != {_TAPS}:
        raise Skip(f"its filters have {' and '.join(map(str, taps))} taps, not {_TAPS}")
    if any(weights[name].requires_grad for name in filters):
        raise Skip("its filters are trained, and avkern has no gradient for them")
    # BigVGAN's switch between its CUDA extension and the PyTorch code that defines it.
    if vars(module).get("fused") is True:
        vars(module)["fused"] = False
    return _prove(module, weights, generator, rates, filters)


def _require_only(known: list[str], weights: Weights, what: str) -> None:
    for name in weights:
        if name not in known:
            raise Skip(f"it holds {name} besides {what}")


def _prove(
    module: nn.Module,
    weights: Weights,
    generator: torch.Generator,
    rates: list[str],
    filters: list[str],
) -> Plan:
    takes = sole_argument(module)

    def check(fused: Reading, values: Weights, length: int, training: bool = False) -> None:
        x = _signal(fused, values, length, generator)
        compare(
            module, values, [x], fused, training=training, trained=rates, function=fused.function
        )

    for fused in _readings(rates, filters):
        values = drawn(fused, weights, 1, 1, generator)
        with contextlib.suppress(Mismatch):
            check(fused, values, _ROUNDS[0][2])
            break
    else:
        raise Skip(f"a trial shows that it computes another function than {fused.function}")
    for a, b, length, training in _ROUNDS[1:]:
        check(fused, drawn(fused, weights, a, b, generator), length, training)
    own = real(weights)
    if own and all(_rate(fused, own[name]).abs().max() < 1e12 for name in rates):
        check(fused, own, _ROUNDS[0][2])
    x = _signal(fused, values, _ROUNDS[0][2], generator)
    for training in (False, True):
        twin, given = stand_in(module, values, training), x.clone().requires_grad_()
        with torch.enable_grad(), NoThresholds():
            twin.forward(given)
    for part in module.modules():
        for name in sorted(scripted_operators(type(part))):
            refuse_threshold(name)
    fused = _with_types(fused, twin, x)
    return Plan(fused, takes, has_gradients=True, direct=fused.direct(), compiles=True)


def _readings(rates: list[str], filters: list[str]) -> list[Reading]:
    """Every way to give the tensors their roles, the usual one first."""
    return [
        Reading(order[0], order[1] if order[1:] else None, logscale, pair[:1] + pair[-1:], causal)
        for causal in CAUSAL[: len(CAUSAL) if filters else 1]
        for order in itertools.permutations(rates)
        for pair in itertools.permutations(filters)
        for logscale in (True, False)
    ]


def drawn(
    fused: Reading, weights: Weights, a: float, b: float, generator: torch.Generator
) -> Weights:
    """Random tensors in place of the module's own.

    Its own prove little: the usual filters are equal and symmetric, and alpha and beta start equal.
    """
    values = {
        name: torch.rand(tensor.shape, generator=generator, dtype=torch.float32) + 0.5
        for name, tensor in weights.items()
        if name in (fused.alpha, fused.beta, *fused.filters)
    }
    for name in set(fused.filters):
        values[name] /= _TAPS
    for rate, size in ((fused.alpha, a), (fused.beta, b)):
        if rate is not None and fused.logscale and size > 0:
            values[rate] += torch.tensor(float(size)).log()
        elif rate is not None:
            values[rate] *= size
    return values


def _rate(fused: Reading, stored: torch.Tensor) -> torch.Tensor:
    return (stored.exp() if fused.logscale else stored).reshape(-1, 1)


def _signal(
    fused: Reading, values: Weights, length: int, generator: torch.Generator
) -> torch.Tensor:
    """Samples that span a few periods of each channel's sine, so that rounding stays small."""
    a = _rate(fused, values[fused.alpha]).abs().clamp(min=1e-9)
    return 8 * (torch.rand(2, len(a), length, generator=generator, dtype=a.dtype) - 0.5) / a


def _with_types(fused: Reading, twin: nn.Module, x: torch.Tensor) -> Reading:
    """Adds what the module, with float32 weights, makes of other types."""
    promotes = autocasts = False
    with contextlib.suppress(RuntimeError):  # most copies refuse, and then the data's type is kept
        promotes = twin.forward(x.bfloat16()).dtype == torch.float32
    with contextlib.suppress(RuntimeError), torch.autocast("cpu", torch.bfloat16):
        autocasts = twin.forward(x).dtype == torch.bfloat16
    return dataclasses.replace(fused, promotes=promotes, autocasts=autocasts)


FAMILY = Replacement(
    "alias_free_snake", _resembles_alias_free, _recognise_alias_free, frozenset({"fused"})
)
PLAIN = Replacement("snake", _resembles_plain, _recognise_plain)
