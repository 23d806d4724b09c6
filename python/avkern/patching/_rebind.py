"""Giving a module's methods our function or class in place of one that they name as a global.

The module becomes an instance of a subclass, whose methods are copies that see the substitutes.
Its parts are still called, so hooks, offloading and other families work on them as before.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn
from torch.compiler import is_compiling

from ._family import Skip
from ._overlay import globals_of, methods_of, seeing
from ._snapshot import overrides
from ._trial import trial

MARK = "_avkern_rebound"
STATE = "_avkern_state"  # what a rewrite's methods leave for each other


@dataclasses.dataclass(frozen=True)
class Substitution:
    """One kind of function or class that models call."""

    name: str
    """What the report says that a patched module calls."""
    resembles: Callable[[Any], bool]
    substitute: Callable[[Any, torch.Generator], Any]
    """Puts the original to the trial, and returns what to call in its place, or raises Skip.

    The substitute calls the original for whatever it cannot honour.
    """


@dataclasses.dataclass(frozen=True)
class Rewrite:
    """One kind of module that is called by methods other than `forward`."""

    name: str
    resembles: Callable[[type], bool]
    methods: Callable[[Any, torch.Generator], dict[str, Any]]
    """Puts the class to the trial, and returns methods to stand for its own, or raises Skip."""


class Rebinding:
    """The family of modules whose methods reach a substitution, or have a rewrite."""

    takes_parts = False

    def __init__(self, substitutions: Sequence[Substitution], rewrites: Sequence[Rewrite]) -> None:
        self._substitutions, self._rewrites = substitutions, rewrites
        self._substitutes: dict[Any, Any] = {}
        self._subclasses: dict[type, type[nn.Module]] = {}

    def _targets(self, function: Any, seen: set[Any]) -> dict[Any, Substitution]:
        """What the function calls that resembles a known thing, itself or through its helpers."""
        found = {}
        for value in globals_of(function):
            kind = next((kind for kind in self._substitutions if kind.resembles(value)), None)
            if kind:
                found[value] = kind
            elif inspect.isfunction(value) and value not in seen:
                found |= self._targets(value, seen | {value})
        return found

    def _targets_of(self, base: type) -> dict[Any, Substitution]:
        methods = methods_of(base).values()
        return {
            value: kind
            for method in methods
            for value, kind in self._targets(method, set()).items()
        }

    def _rewrites_of(self, base: type) -> list[Rewrite]:
        return [rewrite for rewrite in self._rewrites if rewrite.resembles(base)]

    def _translate(self, value: Any) -> Any:
        is_code = inspect.isfunction(value) or inspect.isclass(value)
        return self._substitutes.get(value, value) if is_code else value

    def _prepare(self, function: Any, reasons: list[str]) -> bool:
        """Finds the substitutes that a copy of the function would see; False if there are none."""
        for value, kind in self._targets(function, set()).items():
            try:
                if value not in self._substitutes:
                    with trial() as generator:
                        self._substitutes[value] = kind.substitute(value, generator)
            except Skip as reason:
                reasons.append(f"it calls {value.__name__}, and {reason}")
        self._copy_helpers(function)
        return any(value in self._substitutes for value in globals_of(function))

    def _copy_helpers(self, function: Any) -> None:
        for value in filter(inspect.isfunction, globals_of(function)):
            if value not in self._substitutes and self._substitutes.keys() & self._targets(
                value, set()
            ):
                self._substitutes[value] = seeing(value, self._translate)
                self._copy_helpers(value)

    def subclass(self, base: Any) -> type[nn.Module]:
        if base not in self._subclasses:
            reasons: list[str] = []
            members = {
                name: _method(base, name, seeing(method, self._translate), compiles=False)
                for name, method in methods_of(base).items()
                if self._prepare(method, reasons)
            }
            for rewrite in self._rewrites_of(base):
                with trial() as generator:
                    for name, method in rewrite.methods(base, generator).items():
                        members[name] = _method(base, name, method, compiles=True)
            if not members:
                raise Skip(reasons[0] if reasons else "it calls nothing that avkern has")
            members |= {"__reduce_ex__": _reduce, "__prepare_scriptable__": _prepare_scriptable}
            members |= {"__module__": base.__module__, "_avkern_unbound": base}
            self._subclasses[base] = type(base.__name__, (base,), members)
        return self._subclasses[base]

    def describe(self, module: nn.Module) -> str:
        targets = self._targets_of(_base(module))
        names = {targets[value].name for value in targets.keys() & self._substitutes}
        return ", ".join(sorted(names | {x.name for x in self._rewrites_of(_base(module))}))

    def resembles(self, module: nn.Module) -> bool:
        return bool(self._targets_of(_base(module)) or self._rewrites_of(_base(module)))

    def apply(self, module: nn.Module) -> None:
        if self.is_patched(module):
            raise Skip("it is already patched")
        if overrides(module, "forward"):
            raise Skip(
                "another library has replaced its forward, as offloading does; patch it before that"
            )
        if not hasattr(type(module), "_avkern_unbound"):
            module.__class__ = self.subclass(type(module))
            vars(module).pop("forward", None)  # the class's own, left by a hook that is gone
        vars(module)[MARK] = True

    def is_patched(self, module: nn.Module) -> bool:
        return MARK in vars(module)

    def restore(self, module: nn.Module) -> None:
        _restore(module)


def _restore(module: nn.Module) -> None:
    """Without its mark the subclass only passes calls on, which serves where it has to stay."""
    vars(module).pop(MARK, None)
    vars(module).pop(STATE, None)
    if "_avkern_unbound" in vars(type(module)):
        if not overrides(module, "forward"):
            vars(module).pop("forward", None)
        module.__class__ = _base(module)


def _base(module: nn.Module) -> Any:
    return getattr(type(module), "_avkern_unbound", type(module))


def _method(base: type, name: str, ours: Any, compiles: bool) -> Any:
    """torch.compile cannot look through the globals of a copy, so there the original runs."""
    original = getattr(base, name)

    @functools.wraps(original)
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        current = getattr(base, name)
        is_ours = (compiles or not is_compiling()) and current is original and hasattr(self, MARK)
        return (ours if is_ours else current)(self, *args, **kwargs)

    return method


def _reduce(self: Any, protocol: int) -> tuple[Any, ...]:
    """Pickle cannot import the subclass by name, so it stores the base."""
    state = dict(self.__getstate__())
    state.pop(STATE, None)
    return _new if state.pop(MARK, None) else object.__new__, (_base(self),), state


def _prepare_scriptable(self: Any) -> Any:
    """TorchScript compiles the class's source, so it gets the original class back."""
    _restore(self)
    return getattr(_base(self), "__prepare_scriptable__", lambda module: module)(self)


def _new(base: type) -> nn.Module:
    """Pickled models name this function. Their code is put to the trial again as they load."""
    from . import _REBINDING

    module: nn.Module = object.__new__(base)
    try:
        _REBINDING.apply(module)
    except Skip as reason:
        warnings.warn(f"a saved {base.__name__} is no longer patched, as {reason}", stacklevel=1)
    return module
