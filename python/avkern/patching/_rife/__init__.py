"""RIFE from 4.5 on, as a whole network.

Its layers are read from the module. What they do not tell, such as whether frames are clamped and
masks added, is found by running it.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import numbers
from typing import Any

import torch
from torch import Tensor, nn

from .._convolution import drawn
from .._family import Skip
from .._graphs import Graphs
from .._overlay import OnTheCpu
from .._replace import Plan, Replacement, parameters
from .._serving import is_unwatched
from .._snapshot import Weights
from .._trial import Mismatch, NoThresholds, agree, compare, real, stand_in
from .copies import Call, Copy, copy_of
from .network import Ensemble, Network, Settings
from .structure import PICTURE, Structure, blocks_of, read

_TYPES = (torch.float32, torch.float16, torch.bfloat16)
_CACHES = frozenset({"_warp_grids"})
_SHRINKS = 4  # a block's first two convolutions halve its input

# Each block multiplies the last one's rounding errors by the pictures' slopes. A wrong reading
# differs by more than 1e-2.
_TOLERANCE = 1e-3


@dataclasses.dataclass(frozen=True)
class _Fused:
    structure: Structure
    copy: Copy
    adds_masks: bool
    clamps: bool
    ensemble: Ensemble | None  # what the module does when that is on; None if it is not known
    graphs: Graphs | None = None

    def _settings(self, call: Call) -> Settings | None:
        scales = tuple(call.scales[: len(self.structure.blocks)])
        ensemble = self.ensemble if call.ensemble else Ensemble.NONE
        if ensemble is None or len(scales) < len(self.structure.blocks):
            return None
        for scale, side in itertools.product(scales, call.size):
            # Only then is a resize by a factor the same as one to a size, and undone by the next.
            if (
                not isinstance(scale, numbers.Real)
                or not 0 < float(scale) <= side
                or side * (1 / scale) % _SHRINKS
            ):
                return None
        return Settings(
            tuple(map(float, scales)), ensemble, self.adds_masks, self.clamps, call.size
        )

    def run(self, weights: Weights, first: Tensor, second: Any, *arguments: Any) -> Any:
        if (
            first.ndim != 4
            or first.dtype not in _TYPES
            or not is_unwatched((first,))
            or not first.numel()
        ):
            return NotImplemented
        call = self.copy.read(first, *arguments)
        settings = call and self._settings(call)
        if not call or not settings or torch.is_autocast_enabled(first.device.type):
            return NotImplemented
        batch, time = len(first), call.time
        shapes = [(first, (batch, PICTURE, *first.shape[2:])), (second, first.shape)]
        shapes += [
            (x, (batch, self.structure.encoded, *call.size)) for x in call.codes if x is not None
        ]
        if isinstance(time, numbers.Real):
            time = first.new_full((batch, 1, 1, 1), float(time))
        else:
            shapes.append((time, (batch, 1, *call.time_size)))
        for x, shape in shapes:
            if not isinstance(x, Tensor) or (x.shape, x.dtype, x.device) != (
                shape,
                first.dtype,
                first.device,
            ):
                return NotImplemented
            if x.requires_grad and torch.is_grad_enabled():
                return NotImplemented
        if not is_unwatched((second, time, *call.codes)):
            return NotImplemented

        def compute(joined: Tensor, time: Tensor, *frames: Any) -> Tensor:
            return Network(self.structure, settings, joined, frames[0]).interpolate(
                frames[:2], frames[2:], time
            )

        inputs = self.structure.packing.join(weights), time, first, second, *call.codes
        return self.graphs.call(compute, inputs, settings) if self.graphs else compute(*inputs)


def _resembles(module: nn.Module) -> bool:
    return len(blocks_of(module)) >= 3


def _moving(structure: Structure, weights: Weights, generator: torch.Generator) -> Weights:
    """Random weights under which each block moves the flow by a few pixels at most."""
    values = drawn(weights, generator)
    for level, block in enumerate(reversed(structure.blocks)):
        values[block.last.convolution.weight] *= 2**-level
    return values


def _recognise(
    module: nn.Module, weights: Weights, generator: torch.Generator, graph: bool
) -> Plan:
    names = list(parameters(module))
    copy = copy_of(module, names)
    structure = read(module, weights, copy.encodes)
    module = stand_in(module, {})
    OnTheCpu().move(module)
    size, values = copy.trial_size(), _moving(structure, weights, generator)
    pictures = list(torch.rand(2, 2, PICTURE, *size, generator=generator) * 1.5 - 0.25)
    code = torch.randn(2, structure.encoded, *size, generator=generator)
    usual, *others = copy.samples(pictures[0].flip(3), code, len(structure.blocks))

    def check(
        fused: _Fused, arguments: list[Any], values: Weights = values, training: bool = False
    ) -> None:
        compare(
            module,
            values,
            [*pictures, *arguments],
            fused.run,
            training=training,
            unwatched=_CACHES,
            tolerance=_TOLERANCE,
            function="RIFE",
        )

    def first_to_pass(readings: list[_Fused], arguments: list[Any]) -> _Fused | None:
        for reading in readings:
            with contextlib.suppress(Mismatch):
                check(reading, arguments)
                return reading
        return None

    ensembles: list[Ensemble | None] = [*Ensemble] if copy.ensemble else [None]
    options = itertools.product((False, True), (True, False), ensembles)
    fused = first_to_pass([_Fused(structure, copy, *option) for option in options], usual)
    if fused is None:
        raise Skip("a trial shows that it computes another function than RIFE")
    if switched := copy.with_ensemble(usual):
        fused = (
            first_to_pass(
                [dataclasses.replace(fused, ensemble=kind) for kind in Ensemble], switched
            )
            or fused
        )
    for arguments in others or [usual]:
        check(fused, arguments, training=True)
    with NoThresholds(reached=[(0, 1)]):
        stand_in(module, values).forward(*pictures, *usual)
    # Trained weights may amplify rounding without limit on noise, and then prove nothing.
    if own := real(weights):
        nudged = [x + 1e-5 for x in pictures]
        if agree(
            fused.run(own, *pictures, *usual), fused.run(own, *nudged, *usual), _TOLERANCE / 10
        ):
            check(fused, usual, own)
    fused = dataclasses.replace(fused, graphs=Graphs() if graph else None)
    return Plan(fused.run, (*names[:2], *copy.takes), has_gradients=False)


FAMILY = Replacement("rife", _resembles, functools.partial(_recognise, graph=False), _CACHES)
GRAPHED = Replacement(
    "rife, in a CUDA graph", _resembles, functools.partial(_recognise, graph=True), _CACHES
)
