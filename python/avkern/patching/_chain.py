"""Convolutions followed by ReLU, leaky ReLU or PReLU, whose bias and activation become one pass.

That is a Sequential of those and of parts without weights, or a module that holds just one pair.
It pays on a GPU, where PyTorch adds the bias in a pass of its own.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from avkern.torch._compute import Launcher

from ._convolution import CONVOLUTIONS, EPILOGUE, Convolution, drawn
from ._family import Skip
from ._replace import Plan, Replacement, sole_argument
from ._serving import is_unwatched
from ._snapshot import Weights, dotted, own_tensors, tensors
from ._trial import Mismatch, NoThresholds, compare, real, stand_in

_NAME = "conv_epilogue"
_ACTIVATIONS = (nn.ReLU, nn.LeakyReLU, nn.PReLU)
_SIDE = 17  # of the trial's images

Step = Callable[[Weights, torch.Tensor], torch.Tensor]


def _is_sequence(module: nn.Module) -> bool:
    kind = getattr(type(module), "_avkern_base", type(module))
    return kind.forward is nn.Sequential.forward and not own_tensors(module)


def _parts(path: str, module: nn.Module) -> Iterator[tuple[str, Any]]:
    """In the order of their calls, through nested Sequentials."""
    for name, child in module._modules.items():
        if child is not None and _is_sequence(child):
            yield from _parts(dotted(path, name), child)
        elif child is not None:
            yield dotted(path, name), child


def _is_pair(first: object, second: object) -> bool:
    return isinstance(first, CONVOLUTIONS) and type(second) in _ACTIVATIONS


def _resembles(module: nn.Module) -> bool:
    parts = [part for _, part in _parts("", module)]
    if not _is_sequence(module):
        is_container = isinstance(module, nn.ModuleList | nn.ModuleDict)
        return len(parts) == 2 and _is_pair(*parts) and not own_tensors(module) and not is_container
    is_known = (
        isinstance(part, (*CONVOLUTIONS, nn.PReLU)) or not dict(tensors(part)) for part in parts
    )
    return any(map(_is_pair, parts, parts[1:])) and all(is_known)


@dataclasses.dataclass(frozen=True)
class _Fused:
    convolution: Convolution
    slopes: str | None = None
    slope: float = 1.0

    def __call__(self, weights: Weights, x: torch.Tensor) -> torch.Tensor:
        y = self.convolution.without_bias(x, weights[self.convolution.weight])
        bias, slopes = (name and weights[name] for name in (self.convolution.bias, self.slopes))
        Launcher(y.get_device())(
            EPILOGUE, (y, _vector(bias, y), None, None, _vector(slopes, y), y), self.slope
        )
        return y


def _vector(tensor: Any, y: torch.Tensor) -> Any:
    if tensor is None:
        return None
    tensor = tensor if tensor.dtype in (y.dtype, torch.float32) else tensor.float()
    return tensor.expand(y.shape[1]) if tensor.shape[0] == 1 else tensor


def _steps(module: nn.Module) -> list[Step]:
    steps: list[Step] = []
    previous = None
    for path, part in _parts("", module):
        slopes = dotted(path, "weight") if isinstance(part, nn.PReLU) else None
        if isinstance(part, CONVOLUTIONS):
            steps.append(_Fused(Convolution.read(path, part)))
        elif _is_pair(previous, part) and isinstance(steps[-1], _Fused):
            slope = float(getattr(part, "negative_slope", 0))
            steps[-1] = _Fused(steps[-1].convolution, slopes, slope)
        elif slopes:
            steps.append(lambda weights, x, name=slopes: torch.prelu(x, weights[name]))  # type: ignore[misc]
        else:
            steps.append(lambda weights, x, part=part: part.forward(x))  # type: ignore[misc]
        previous = part
    return steps


def _pad_after(weights: Weights, x: torch.Tensor) -> torch.Tensor:
    """As FILM does for a filter of even size."""
    return nn.functional.pad(x, (0, 1, 0, 1))


@dataclasses.dataclass(frozen=True)
class _Chain:
    steps: tuple[Step, ...]

    def compute(self, weights: Weights, x: torch.Tensor) -> torch.Tensor:
        for step in self.steps:
            x = step(weights, x)
        return x

    def run(self, weights: Weights, x: torch.Tensor) -> Any:
        pays = x.is_cuda and x.ndim == 4 and x.is_floating_point() and is_unwatched((x,))
        return self.compute(weights, x) if pays else NotImplemented


def _recognise(module: nn.Module, weights: Weights, generator: torch.Generator) -> Plan:
    takes = sole_argument(module)
    steps, values = _steps(module), drawn(weights, generator)
    first = next(part for _, part in _parts("", module) if isinstance(part, CONVOLUTIONS))
    x = torch.randn(2, first.in_channels, _SIDE, _SIDE + 3, generator=generator)
    for chain in _Chain(tuple(steps)), _Chain((_pad_after, *steps)):
        with contextlib.suppress(Mismatch):
            compare(module, values, [x], chain.compute, function=_NAME)
            break
    else:
        raise Skip(f"a trial shows that it computes another function than {_NAME}")
    compare(
        module, real(weights) or values, [x * 100], chain.compute, training=True, function=_NAME
    )
    with NoThresholds():
        stand_in(module, values).forward(x)
    return Plan(chain.run, takes, has_gradients=False)


FAMILY = Replacement(_NAME, _resembles, _recognise, shares_proofs=True)
