"""The residual units of codecs and vocoders, whose biases and sums need no passes of their own.

A unit is `x + conv(snake(x))` or `x + conv(snake(conv(snake(x))))`, and a module may be several in
a row. An inner bias goes into the next Snake, and the last bias and the sum are one pass. It pays
on a GPU, where PyTorch adds each separately. Any other call runs the module's own code, on Snakes
that are patched themselves.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator

import torch
from torch import nn
from torch.nn.utils.parametrize import is_parametrized

from avkern.torch._compute import Launcher

from . import _snake
from ._convolution import EPILOGUE, Convolution, drawn
from ._family import Skip
from ._replace import PLAN, PROOF, Plan, Replacement, sole_argument
from ._serving import is_unwatched
from ._snapshot import Weights, dotted, own_tensors
from ._trial import Mismatch, NoThresholds, compare, real, stand_in

_NAME = "snake and conv_epilogue"
_MOST_PARTS = 16
_LENGTHS = (11, 14)  # of the trial's rows

Layer = tuple[_snake.Reading, Convolution]


def _is_snake(module: nn.Module) -> bool:
    proof = vars(module).get(PROOF)
    return getattr(proof, "family", None) in (_snake.FAMILY, _snake.PLAIN)


def _weighted(path: str, module: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    """The outermost parts that are Snakes or hold tensors."""
    for name, part in module.named_children():
        if _is_snake(part) or PLAN in vars(part) or own_tensors(part) or is_parametrized(part):
            yield dotted(path, name), part
        else:
            yield from _weighted(dotted(path, name), part)


def _has_weight_norm(convolution: nn.Module) -> bool:
    return is_parametrized(convolution) or "weight_g" in convolution._parameters


def _resembles(module: nn.Module) -> bool:
    """Not with weight norm, where the Snakes alone are what there is to patch."""
    is_container = getattr(type(module), "_avkern_base", type(module)).forward in (
        nn.Module.forward,
        nn.Sequential.forward,
    )
    parts = [] if is_container or own_tensors(module) else [x for _, x in _weighted("", module)]
    convolutions = [x for x in parts if isinstance(x, nn.Conv1d) and not _has_weight_norm(x)]
    sizes = {size for x in convolutions for size in (x.in_channels, x.out_channels)}
    return (
        2 * len(convolutions) == 2 * sum(map(_is_snake, parts)) == len(parts) <= _MOST_PARTS
        and len(sizes) == 1
        and all(x.stride == (1,) for x in convolutions)
        and not any(part is not module and FAMILY.is_patched(part) for part in module.modules())
    )


@dataclasses.dataclass(frozen=True)
class _Units:
    units: tuple[tuple[Layer, ...], ...]
    channels: int

    def compute(self, weights: Weights, x: torch.Tensor) -> torch.Tensor:
        launch = Launcher(x.get_device())
        for unit in self.units:
            y, bias = x, None
            for snake, convolution in unit:
                y = snake.compute(weights, y, bias)
                y = convolution.without_bias(y, weights[convolution.weight])
                bias = None if convolution.bias is None else weights[convolution.bias]
            image = y.unsqueeze(2)
            launch(EPILOGUE, (image, bias, None, x.unsqueeze(2), None, image), 1.0)
            x = y
        return x

    def __call__(self, weights: Weights, x: torch.Tensor) -> torch.Tensor:
        pays = (
            x.is_cuda
            and is_unwatched((x,))
            and x.ndim == 3
            and x.shape[1] == self.channels
            and x.is_contiguous()
            and not torch.is_autocast_enabled("cuda")
            and all(weight.dtype == x.dtype for weight in weights.values())
        )
        return self.compute(weights, x) if pays else NotImplemented


def _convolution(path: str, part: nn.Conv1d) -> Convolution:
    """One that does not pad is taken to be causal, with its caller padding before the row."""
    found, reach = Convolution.read(path, part), (part.kernel_size[0] - 1) * part.dilation[0]
    if part.padding == (0,) and reach:
        return found._replace(padding=((reach, 0), "constant"))
    if part.padding != "same" and 2 * int(part.padding[0]) != reach:
        raise Skip(f"its part {path} changes the length of a row")
    return found


def _layers(module: nn.Module, values: Weights, x: torch.Tensor) -> list[Layer]:
    """Each Snake with the convolution that is called after it."""
    twin, order = stand_in(module, values), []
    for path, _ in _weighted("", module):
        twin.get_submodule(path).register_forward_hook(lambda *_, path=path: order.append(path))
    with NoThresholds():
        twin.forward(x.clone())
    layers = []
    for first, second in zip(order[::2], order[1::2], strict=False):
        plan, part = vars(module.get_submodule(first)).get(PLAN), module.get_submodule(second)
        if plan is None or not isinstance(part, nn.Conv1d):
            raise Skip("it does not call a convolution after each Snake")
        layers.append((plan.run.under(first), _convolution(second, part)))
    return layers


def _recognise(module: nn.Module, weights: Weights, generator: torch.Generator) -> Plan:
    takes, values, parts = sole_argument(module), drawn(weights, generator), _weighted("", module)
    channels = 0
    for path, part in parts:
        if isinstance(part, nn.Conv1d):
            channels = part.in_channels
        elif PLAN in vars(part):
            values |= _snake.drawn(vars(part)[PLAN].run.under(path), weights, 1, 1, generator)
        else:
            raise Skip(f"its part {path} is neither a convolution nor a patched Snake")
    x, other = (torch.randn(2, channels, length, generator=generator) for length in _LENGTHS)
    layers = _layers(module, values, x)
    for size in (2, 1):
        units = _Units(
            tuple(tuple(layers[at : at + size]) for at in range(0, len(layers), size)), channels
        )
        with contextlib.suppress(Mismatch):
            compare(module, values, [x], units.compute, function=_NAME)
            break
    else:
        raise Skip("a trial shows that it is not a row of residual units")
    compare(module, real(weights) or values, [other], units.compute, training=True, function=_NAME)
    return Plan(units, takes, has_gradients=False)


FAMILY = Replacement(_NAME, _resembles, _recognise, frozenset({"fused"}), takes_parts=False)
