"""The alias-free Snake activation of BigVGAN and its copies.

The copies share no class and few attribute names, so a module is known by what it holds: `alpha`,
perhaps `beta`, and two filters. Which filter upsamples, and whether the parameters are logarithms,
is found by running it.

A patched module becomes an instance of a subclass with another `forward`. A `forward` stored on the
instance would be bound to that instance, and shallow copies, such as the replicas of DataParallel,
would compute with its parameters.
"""

from __future__ import annotations

import copy
import functools
import inspect
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import nn

import avkern

from ._rule import Skip, agree, trial

FUNCTION = "alias_free_snake"

_TAPS = 12
_MOST_TENSORS = 4  # alpha, beta and two filters
_TRIAL_LENGTH = 9  # odd, and enough for a sample that neither end's padding reaches
_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")

# A tensor's place under a module, as attribute names. Tensors are looked up on each call, since
# `to()`, loading and sharding replace them.
Path = tuple[str, ...]


class Layout(NamedTuple):
    """Where a module keeps the arguments of `alias_free_snake`. Pickled models name this class."""

    alpha: Path
    beta: Path | None
    up: Path
    down: Path
    logscale: bool


def fused(module: nn.Module, layout: Layout, x: torch.Tensor) -> torch.Tensor:
    """Computes the module's activation in one kernel."""
    alpha = _vector(module, layout.alpha, x)
    beta = None if layout.beta is None else _vector(module, layout.beta, x)
    up, down = _vector(module, layout.up, x), _vector(module, layout.down, x)
    return avkern.alias_free_snake(x, alpha, beta, up, down, layout.logscale)


def _vector(owner: Any, path: Path, x: torch.Tensor) -> torch.Tensor:
    for name in path:
        owner = getattr(owner, name)
    vector: torch.Tensor = owner.flatten()
    if vector.dtype not in (x.dtype, torch.float32):
        vector = vector.float()  # LTX-2 runs bfloat16 weights on float32 data
    return vector.expand(x.shape[1]) if vector.shape[0] == 1 else vector


# Recognition


class _Parts(NamedTuple):
    alpha: Path
    beta: Path | None
    filters: list[Path]
    tensors: dict[Path, torch.Tensor]


def _tensors(module: nn.Module, prefix: Path = ()) -> Iterator[tuple[Path, torch.Tensor]]:
    for name, value in {**module._parameters, **module._buffers, **vars(module)}.items():
        if isinstance(value, torch.Tensor):
            yield (*prefix, name), value
    for name, child in module.named_children():
        yield from _tensors(child, (*prefix, name))


def _parts(module: nn.Module) -> _Parts | None:
    """The module's tensors by role, if they are just an activation's and not all in one child."""
    tensors = dict(itertools.islice(_tensors(module), _MOST_TENSORS + 1))
    alphas = [path for path in tensors if path[-1] == "alpha"]
    betas = [path for path in tensors if path[-1] == "beta"]
    filters = [path for path in tensors if path not in alphas + betas]
    if len(alphas) != 1 or len(betas) > 1 or len(filters) != 2:
        return None
    if len({path[0] for path in tensors}) == 1:
        return None
    for path in filters:
        if tensors[path].shape[-1:] != (tensors[path].numel(),) or path[-1] == "bias":
            return None
    return _Parts(alphas[0], betas[0] if betas else None, filters, tensors)


def resembles(module: nn.Module) -> bool:
    bare_snake = "snake" in type(module).__name__.lower() and "alpha" in module._parameters
    return bare_snake or is_patched(module) or _parts(module) is not None


def recognise(module: nn.Module) -> Layout:
    """Returns the layout with which `fused` computes what the module does, or raises Skip."""
    parts = _parts(module)
    if parts is None:
        raise Skip("it is not a Snake between two resampling filters")
    taps = [parts.tensors[path].numel() for path in parts.filters]
    if taps != [_TAPS, _TAPS]:
        raise Skip(f"its filters have {taps[0]} and {taps[1]} taps, not {_TAPS}")
    if any(parts.tensors[path].requires_grad for path in parts.filters):
        raise Skip("its filters are trained, and avkern has no gradient for them")
    if isinstance(module, torch.jit.ScriptModule):
        raise Skip("it is compiled with TorchScript")
    if any("forward" in vars(part) for part in module.modules()):
        raise Skip("another library has replaced its forward")
    _, *inner = module.modules()
    if any(getattr(part, hooks) for part in inner for hooks in _HOOKS):
        raise Skip("its parts have hooks, which one fused kernel would not call")
    if len(inspect.signature(module.forward).parameters) != 1:
        raise Skip("its forward takes more than one argument")

    with trial() as random, torch.no_grad():
        for up, down in itertools.permutations(parts.filters):
            for logscale in (True, False):
                layout = Layout(parts.alpha, parts.beta, up, down, logscale)
                if _passes_trials(module, parts, layout, random):
                    return layout
    raise Skip("a trial shows that it computes another function than alias_free_snake")


def _passes_trials(
    module: nn.Module, parts: _Parts, layout: Layout, random: torch.Generator
) -> bool:
    """Compares the module's own code with `fused`, on random tensors in place of its own.

    Its own would prove little: the usual filters are equal and symmetric, and alpha and beta start
    out equal.
    """

    def uniform(shape: tuple[int, ...]) -> torch.Tensor:
        return torch.rand(shape, generator=random, dtype=torch.float32) + 0.5

    # Negative parameters expose clamps, training mode dropout, and a beta near 0 another epsilon.
    for sign, scale, training in ((1, 1.0, False), (-1, 1.0, True), (1, 1e-9, False)):
        values = {path: uniform(parts.tensors[path].shape) / _TAPS for path in parts.filters}
        values[parts.alpha] = sign * uniform(parts.tensors[parts.alpha].shape)
        if parts.beta is not None:
            beta = sign * uniform(parts.tensors[parts.beta].shape)
            values[parts.beta] = beta + math.log(scale) if layout.logscale else beta * scale
        stand_in = _stand_in(module, values, training)
        x = 8 * (uniform((2, values[parts.alpha].numel(), _TRIAL_LENGTH)) - 1)
        if not agree(stand_in.forward(x.clone()), fused(stand_in, layout, x)):
            return False
    return True


def _stand_in(
    module: nn.Module, values: dict[Path, torch.Tensor], training: bool, prefix: Path = ()
) -> nn.Module:
    """A copy of the module with other tensors. Its own are not read, so they may be on `meta`."""
    twin = copy.copy(module)
    twin._parameters, twin._buffers = {}, {}
    twin._modules = {
        name: _stand_in(child, values, training, (*prefix, name))
        for name, child in module.named_children()
    }
    state = vars(twin)
    state.update(dict.fromkeys(itertools.chain(module._parameters, module._buffers)))
    state.update(
        {path[-1]: value for path, value in values.items() if path[:-1] == prefix},
        training=training,
    )
    # BigVGAN's switch between its CUDA extension and the PyTorch code that defines it.
    if state.get("fused") is True:
        state["fused"] = False
    return twin


# Patching


def apply(module: nn.Module) -> None:
    if "_avkern_layout" in vars(module):
        raise Skip("it is avkern's own Activation1d")
    vars(module)["_avkern_layout"] = recognise(module)
    base: type = type(module)
    module.__class__ = _subclass(base)


def is_patched(module: nn.Module) -> bool:
    return vars(type(module)).get("forward") is _forward


def restore(module: nn.Module) -> None:
    module.__class__ = type(module).__bases__[0]
    del vars(module)["_avkern_layout"]


@functools.cache
def _subclass(base: type) -> type[nn.Module]:
    # The name is kept for the libraries that pick modules by it.
    members = {"forward": _forward, "__reduce_ex__": _reduce, "__module__": __name__}
    return type(base.__name__, (base,), members)


def _forward(self: Any, *args: torch.Tensor, **kwargs: torch.Tensor) -> torch.Tensor:
    """Takes the one argument under any name, since the copies differ in that too."""
    return fused(self, self._avkern_layout, *args, *kwargs.values())


def _reduce(self: Any, protocol: int) -> tuple[Any, ...]:
    """Pickle cannot import the subclass by name, so it stores the base."""
    return _new_patched, (type(self).__bases__[0],), self.__getstate__()


def _new_patched(base: type) -> nn.Module:
    return object.__new__(_subclass(base))
