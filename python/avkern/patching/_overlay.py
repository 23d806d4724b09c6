"""Copies of a model's functions that see other values for some global names.

A copy shares its code with the original, and looks each name up in the original's module at the
time of use. Nothing in that module changes, so other models and threads run as before.
"""

from __future__ import annotations

import dis
import functools
import inspect
import re
import types
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

_LIBRARIES = ("torch", "numpy", "avkern", "builtins")


class _Overlay(dict[str, Any]):
    def __init__(self, real: dict[str, Any], translate: Callable[[Any], Any]) -> None:
        super().__init__(
            {
                name: real[name]
                for name in ("__builtins__", "__name__", "__package__", "__spec__")
                if name in real
            }
        )
        self._real, self._translate = real, translate

    def __missing__(self, name: str) -> Any:
        return self._translate(self._real[name])


def seeing(function: Any, translate: Callable[[Any], Any]) -> Any:
    """A copy of the function, in which each global's value is `translate(value)`."""
    copy = types.FunctionType(
        function.__code__,
        _Overlay(function.__globals__, translate),
        function.__name__,
        function.__defaults__,
        function.__closure__,
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return functools.update_wrapper(copy, function)


def is_models_own(value: object) -> bool:
    """Whether it is a function or a class that no library of ours or of PyTorch's defines."""
    is_code = inspect.isfunction(value) or inspect.isclass(value)
    return is_code and str(value.__module__).partition(".")[0] not in _LIBRARIES


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


@functools.cache
def _global_names(code: types.CodeType) -> tuple[str, ...] | None:
    """None if the code writes to its globals, which a copy would keep to itself."""
    steps = [step for step in _instructions(code) if step.opname.endswith("_GLOBAL")]
    if any(step.opname != "LOAD_GLOBAL" or step.argval == "globals" for step in steps):
        return None
    return tuple(dict.fromkeys(step.argval for step in steps))


def globals_of(function: Any) -> list[Any]:
    """The model's own functions and classes that a copy of this function would look up."""
    values = [function.__globals__.get(name) for name in _global_names(function.__code__) or ()]
    return [value for value in values if is_models_own(value)]


def _reached(kind: type) -> list[Any]:
    """The class's methods, and the functions that they call by name, TorchScript's among them."""
    found = [
        inspect.unwrap(method) for base in kind.__mro__ for method in methods_of(base).values()
    ]
    for caller in filter(inspect.isfunction, found):  # as it grows
        for name in caller.__code__.co_names:
            value = caller.__globals__.get(name)
            if inspect.isfunction(value) and is_models_own(value):
                value = inspect.unwrap(value)
            elif not isinstance(value, torch.ScriptFunction):
                continue
            if not any(value is known for known in found):
                found.append(value)
    return found


def scripted_operators(kind: type) -> set[str]:
    """The operators that it calls through TorchScript, where no torch function mode sees them."""
    scripts = [x for x in _reached(kind) if isinstance(x, torch.ScriptFunction)]
    return {name for x in scripts for name in re.findall(r"aten::(\w+)", str(x.inlined_graph))}


def names_in(kind: type) -> set[str]:
    """The globals, attributes and operators that its code names."""
    plain = filter(inspect.isfunction, _reached(kind))
    return scripted_operators(kind).union(*(x.__code__.co_names for x in plain))


def methods_of(kind: type) -> dict[str, Any]:
    """The class's plain methods that are the model's own, its constructor aside."""
    members = {name: value for base in reversed(kind.__mro__) for name, value in vars(base).items()}
    return {
        name: value
        for name, value in members.items()
        if inspect.isfunction(value)
        and is_models_own(value)
        and (name == "__call__" or not name.startswith("__"))
    }


class OnTheCpu:
    """A translation for trials: global devices are the CPU, and global caches are copies."""

    def __init__(self) -> None:
        self._copies: dict[int, Any] = {}

    def __call__(self, value: Any) -> Any:
        if isinstance(value, torch.device) or (isinstance(value, str) and value.startswith("cuda")):
            return torch.device("cpu")
        if type(value) is dict:
            return self._copies.setdefault(id(value), dict(value))
        return seeing(value, self) if inspect.isfunction(value) and is_models_own(value) else value

    def move(self, stand_in: nn.Module) -> None:
        """Makes a stand-in's own methods see this translation."""
        kind = getattr(type(stand_in), "_avkern_base", type(stand_in))
        methods = {name: self(method) for name, method in methods_of(kind).items()}
        stand_in.__class__ = type(kind.__name__, (kind,), methods)
