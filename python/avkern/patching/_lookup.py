"""RAFT's correlation block, without its all-pairs volume.

Most models build a plain class inside `forward`, and get a subclass of it. torchvision's is a
module with two methods. Either way the original builds its volume if a call turns out to need it.
"""

from __future__ import annotations

import contextlib
import inspect
import types
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_compiling

import avkern
from avkern.compat._raft import channels_last, pyramid_of

from ._family import Skip
from ._higher_order import with_higher_orders
from ._rebind import STATE, Rewrite, Substitution
from ._serving import Verdicts, is_ordinary, is_transformed, serves
from ._snapshot import overrides
from ._trial import NoThresholds, agree, no_draws

_NAME = "correlation_lookup"
_TYPES = (torch.float32, torch.float16, torch.bfloat16)
_TRIALS = ((2, 3, 5, 9, 12), (3, 1, 2, 16, 17))  # levels, radius, channels, height, width


def _fits(one: Any, two: Any, levels: Any, radius: Any) -> bool:
    """The originals divide by zero on a level one pixel wide, or refuse it."""
    return (
        isinstance(one, Tensor)
        and not is_transformed()
        and serves(one)
        and is_ordinary(two)
        and (one.shape, one.dtype, one.device) == (two.shape, two.dtype, two.device)
        and one.ndim == 4
        and one.dtype in _TYPES
        and one.shape[1] > 0
        and type(levels) is type(radius) is int
        and 1 <= levels <= 8
        and 0 <= radius <= 32
        and min(one.shape[2:]) >= 2**levels
    )


def _takes(one: Tensor, coords: Any) -> bool:
    return (
        not is_transformed()
        and is_ordinary(coords)
        and (coords.shape, coords.device) == ((one.shape[0], 2, *one.shape[2:]), one.device)
        and coords.dtype in _TYPES
    )


def _looked_up(
    one: Tensor, pyramid: list[Tensor], coords: Tensor, radius: int, original: Callable[..., Any]
) -> Tensor:
    """`original(one, two, coords)` is for derivatives that the kernels lack."""
    result = avkern.correlation_lookup(one, pyramid, coords, radius).float()
    if not result.requires_grad or is_compiling():
        return result
    return with_higher_orders(  # type: ignore[no-any-return]
        result,
        lambda one, two, coords: original(one.contiguous(), two.contiguous(), coords),
        (one, pyramid[0], coords),
    )


def _check(original: Callable[..., Any], directions: int, generator: torch.Generator) -> None:
    """`original(one, two, levels, radius)` returns a function of each direction's coords."""
    for levels, radius, channels, *size in _TRIALS:
        one, two = (torch.randn(2, 2, channels, *size, generator=generator) * 30).unbind()
        places = (torch.rand(directions, 2, 2, *size, generator=generator) * 30 - 6).unbind()
        leaves = [x.clone().requires_grad_() for x in (one, two, *places)]
        with torch.enable_grad():
            given = [x.clone() for x in leaves]
            with no_draws(), NoThresholds():
                look_up = original(*given[:2], levels, radius)
                look_up(*[-x for x in given[2:]])
                theirs = look_up(*given[2:])
            ours = [
                avkern.correlation_lookup(
                    leaves[way], pyramid_of(leaves[1 - way], levels), leaves[2 + way], radius
                )
                for way in range(directions)
            ]
        theirs = theirs if directions > 1 else [theirs]
        if any(x._version for x in given) or not agree(theirs, ours):
            raise Skip(f"a trial shows that it computes another function than {_NAME}")
        grads = [torch.randn(x.shape, generator=generator) for x in ours]
        slopes = [torch.autograd.grad(y, leaves, grads, allow_unused=True) for y in (theirs, ours)]
        if not agree(slopes[0], slopes[1]):
            raise Skip(f"a trial shows that its gradients are not those of {_NAME}")
    with contextlib.suppress(RuntimeError):  # most refuse half types outside autocast
        halves = [x.bfloat16() for x in (one, two, *places)]
        result = original(*halves[:2], levels, radius)(*halves[2:])
        if (result[0] if directions > 1 else result).dtype != torch.float32:
            raise Skip("its result is not always float32")


def _resembles_class(value: Any) -> bool:
    is_plain = inspect.isclass(value) and not issubclass(value, nn.Module)
    return is_plain and "corrblock" in value.__name__.lower()


def _given(signature: inspect.Signature, args: Any, kwargs: Any, known: Sequence[str]) -> list[Any]:
    """The values of the known parameters; none if the call has others, or does not fit."""
    try:
        bound = signature.bind(None, *args, **kwargs)
    except TypeError:
        return []
    if set(list(bound.arguments)[1:]) - set(known):
        return []
    bound.apply_defaults()
    return [bound.arguments[name] for name in known]


def _subclass(original: Any, generator: torch.Generator) -> Any:
    building, calling = inspect.signature(original.__init__), inspect.signature(original.__call__)
    builds, calls = list(building.parameters)[1:], list(calling.parameters.values())[1:]
    has_options = builds[2:3] == ["args"]  # as SEA-RAFT's has
    if not has_options and builds[2:4] != ["num_levels", "radius"]:
        raise Skip("its arguments are not those of RAFT's")
    places = [p.name for p in calls if p.default is p.empty]
    if len(places) not in (1, 2):
        raise Skip("it is not called with one or two sets of coordinates")
    builds = builds[: 3 if has_options else 4]
    dilation = ["dilation"] * ("dilation" in calling.parameters)

    def build(one: Tensor, two: Tensor, levels: int, radius: int) -> Any:
        options = types.SimpleNamespace(corr_levels=levels, corr_radius=radius)
        return original(one, two, *([options] if has_options else [levels, radius]))

    _check(build, len(places), generator)

    class Block:
        """Becomes the original, volume and all, when it is asked for anything else."""

        def __init__(self, *args: Any, **kwargs: Any) -> None:
            self._arguments = args, kwargs
            given = _given(building, args, kwargs, builds)
            if given and has_options:
                given[2:] = (getattr(given[2], f"corr_{x}", None) for x in ("levels", "radius"))
            if not given or not _fits(*given):
                self._become_original()
                return
            self._sizes, self._verdicts = given[2:], Verdicts()
            self._ones = [channels_last(x) for x in given[:2]]
            self._pyramids = [pyramid_of(self._ones[1 - i], given[2]) for i in range(len(places))]

        def _become_original(self) -> None:
            args, kwargs = self._arguments
            vars(self).clear()
            self.__class__ = original
            original.__init__(self, *args, **kwargs)

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_"):
                raise AttributeError(name)
            self._become_original()
            return getattr(self, name)

        def _is_undilated(self, steps: Any) -> bool:
            return steps is None or (
                is_ordinary(steps)
                and not steps.requires_grad
                and self._verdicts.ask([steps], None, lambda: bool((steps == 1).all()))
            )

        def _one_way(self, way: int, coords: Tensor) -> Tensor:
            sizes = self._sizes

            def theirs(one: Tensor, two: Tensor, coords: Tensor) -> Any:
                result = build(one, two, *sizes)(*[coords] * len(places))
                return result[0] if len(places) > 1 else result

            return _looked_up(self._ones[way], self._pyramids[way], coords, sizes[1], theirs)

        def __call__(self, *args: Any, **kwargs: Any) -> Any:
            given = _given(calling, args, kwargs, places + dilation)
            coords, rest = given[: len(places)], given[len(places) :]
            fits = coords and all(_takes(self._ones[0], x) for x in coords)
            if not fits or not all(map(self._is_undilated, rest)):
                self._become_original()
                return self(*args, **kwargs)
            results = tuple(self._one_way(way, x) for way, x in enumerate(coords))
            return results if len(results) > 1 else results[0]

    members = {name: x for name, x in vars(Block).items() if inspect.isfunction(x)}
    return type(original.__name__, (original,), members)


def _resembles_module(kind: type) -> bool:
    return hasattr(kind, "build_pyramid") and hasattr(kind, "index_pyramid")


def _methods(base: Any, generator: torch.Generator) -> dict[str, Any]:
    def build(one: Tensor, two: Tensor, levels: int, radius: int) -> Any:
        block = object.__new__(base)
        nn.Module.__init__(block)
        block.num_levels, block.radius = levels, radius
        block.out_channels = levels * (2 * radius + 1) ** 2
        block.build_pyramid(one, two)
        return block.index_pyramid

    _check(build, 1, generator)

    helpers = tuple(
        name for name in dir(base) if not hasattr(nn.Module, name) and callable(getattr(base, name))
    )

    def build_pyramid(self: Any, fmap1: Any, fmap2: Any) -> None:
        is_usual = not any([overrides(self, name) for name in helpers])  # noqa: C419
        if is_usual and _fits(fmap1, fmap2, self.num_levels, self.radius):
            self.corr_pyramid = []
            setattr(self, STATE, (channels_last(fmap1), pyramid_of(fmap2, self.num_levels)))
        else:
            setattr(self, STATE, None)
            base.build_pyramid(self, fmap1, fmap2)

    def index_pyramid(self: Any, centroids_coords: Any) -> Any:
        if getattr(self, STATE, None):
            (one, pyramid), radius = getattr(self, STATE), self.radius
            is_whole = self.out_channels == len(pyramid) * (2 * radius + 1) ** 2
            if is_whole and _takes(one, centroids_coords):

                def theirs(one: Tensor, two: Tensor, coords: Tensor) -> Any:
                    return build(one, two, len(pyramid), radius)(coords)

                return _looked_up(one, pyramid, centroids_coords, radius, theirs)
            setattr(self, STATE, None)
            base.build_pyramid(self, one.contiguous(), pyramid[0].contiguous())
        return base.index_pyramid(self, centroids_coords)

    return {"build_pyramid": build_pyramid, "index_pyramid": index_pyramid}


SUBSTITUTION = Substitution(_NAME, _resembles_class, _subclass)
REWRITE = Rewrite(_NAME, _resembles_module, _methods)
