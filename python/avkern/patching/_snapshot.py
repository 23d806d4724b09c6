"""A record of a module's parts and settings, against which each call is checked.

A trial proves something of certain classes with certain settings. The record holds those by value,
and no module or tensor, so it also serves the module's copies and replicas.
"""

from __future__ import annotations

import copy
import enum
import functools
import inspect
import numbers
import types
from collections.abc import Collection, Iterator
from operator import attrgetter
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.compiler import is_compiling
from torch.nn.modules import module as nn_module

from avkern import _native
from avkern._traceable import constant, has_shape

from ._serving import is_ordinary

Weights = dict[str, torch.Tensor]
"""Every tensor under a module, by its dotted name: parameters, buffers and plain attributes."""

HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
BOOKKEEPING = frozenset(vars(nn.Module())) | {
    "_compiled_call_impl",
    "_avkern_plan",
    "_avkern_proof",
    "_avkern_rebound",
    "_avkern_state",
}

_ATOMS = (
    *(type(None), numbers.Number, str, bytes, range, enum.Enum, torch.dtype, torch.device),
    *(type, types.FunctionType, types.BuiltinFunctionType),
)
_MISSING = object()


def is_value(value: object) -> bool:
    """Whether a copy of it would be equal to it."""
    if isinstance(value, dict):
        return all(map(is_value, value.items()))
    if isinstance(value, tuple | list | set | frozenset):
        return all(map(is_value, value))
    return isinstance(value, _ATOMS)


def own_tensors(module: nn.Module, unwatched: Collection[str] = ()) -> Weights:
    members = {**module._parameters, **module._buffers, **vars(module)}
    return {
        name: value
        for name, value in members.items()
        if isinstance(value, torch.Tensor) and name not in unwatched
    }


def tensors(
    module: nn.Module, unwatched: Collection[str] = ()
) -> Iterator[tuple[str, torch.Tensor]]:
    """The items of the module's `Weights`."""
    for path, part in module.named_modules(remove_duplicate=False):
        for name, tensor in own_tensors(part, unwatched).items():
            yield dotted(path, name), tensor


def dotted(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def has_global_hooks() -> bool:
    return bool(
        nn_module._global_forward_pre_hooks
        or nn_module._global_forward_hooks
        or nn_module._global_backward_pre_hooks
        or nn_module._global_backward_hooks
    )


def overrides(module: nn.Module, name: str) -> bool:
    """Whether the instance has an attribute of this name that is not just its class's method.

    Accelerate and diffusers leave the bound method there when they take their hooks off.
    """
    if name not in module.__dict__:
        return False
    value = module.__dict__[name]
    return not (
        isinstance(value, types.MethodType)
        and value.__self__ is module
        and value.__func__ is getattr(type(module), name, None)
    )


def interference(path: str, part: nn.Module) -> str | None:
    """What another library has put on a part that would be lost if the part were not called."""
    for hooks in HOOKS:
        if len(getattr(part, hooks)):
            return f"its part {path} has hooks, which a fused kernel would not call"
    if overrides(part, "forward"):
        return f"another library has replaced the forward of its part {path}, as offloading does"
    return None


@functools.cache
def _members(kind: type) -> tuple[list[str], list[str], list[str]]:
    """A class's methods, its settings, and the names that it may look up with a default."""
    members: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        if base not in nn.Module.__mro__:
            members.update(vars(base))
    names = [
        name
        for name in members
        if name == "forward" or not (name.startswith("__") or hasattr(nn.Module, name))
    ]
    methods = [name for name in names if inspect.isfunction(members[name])]
    optional = [
        text
        for code in (inspect.unwrap(members[name]).__code__ for name in methods)
        if {"getattr", "hasattr"} & set(code.co_names)
        for text in code.co_consts
        if isinstance(text, str) and text.isidentifier()
    ]
    settings = [name for name in names if name not in methods and is_value(members[name])]
    return methods, settings, optional


def _settings(module: nn.Module, kind: type, unwatched: Collection[str]) -> dict[str, Any]:
    """By dotted name, since a setting may lie in an object, such as a configuration."""
    members = {name: getattr(kind, name) for name in _members(kind)[1]}
    members |= {**module._parameters, **module._buffers, **module._modules, **vars(module)}
    settings = {}
    for name, value in members.items():
        if name in BOOKKEEPING or name in unwatched or name in _members(kind)[0]:
            continue
        if is_value(value):
            settings[name] = copy.deepcopy(value)
        elif isinstance(value, types.MethodType):
            settings[f"{name}.__func__"] = value.__func__
        elif not isinstance(value, torch.Tensor | nn.Module):
            settings[f"{name}.__class__"] = value.__class__
            for key, inner in getattr(value, "__dict__", {}).items():
                if is_value(inner) and not key.startswith("_"):
                    settings[f"{name}.{key}"] = copy.deepcopy(inner)
    return settings


def _is_same(value: Any, recorded: Any) -> bool:
    """Equality, for a value that may have become a tensor or an array."""
    if recorded is None or isinstance(recorded, (type, types.FunctionType)):
        return value is recorded
    if isinstance(value, (int, float)):  # torch.compile may refuse hasattr on a symbolic number
        return value == recorded or value is recorded
    if has_shape(value) and not has_shape(recorded):
        return False
    return value is recorded or bool(value == recorded)


class _Part(NamedTuple):
    path: str
    kind: type
    methods: dict[str, Any]
    settings: dict[str, Any]
    absent: frozenset[str]  # attributes that would change what the code does, if it were given them
    children: tuple[str, ...]
    shapes: dict[str, torch.Size]


def _record(path: str, module: nn.Module, kind: type, unwatched: Collection[str]) -> _Part:
    methods, _, optional = _members(kind)
    absent = {*methods, *(name for name in optional if not hasattr(module, name))}
    return _Part(
        path,
        kind,
        {name: getattr(kind, name) for name in methods},
        _settings(module, kind, unwatched),
        frozenset(absent - {*unwatched, *(() if path else ("forward",))}),
        tuple(name for name, child in module._modules.items() if child is not None),
        {name: tensor.shape for name, tensor in own_tensors(module, unwatched).items()},
    )


@constant
def _inherits(kind: type, name: str, method: Any) -> bool:
    """When PyTorch 2.4 traces this comparison, it takes an inherited method for another."""
    return getattr(kind, name) is method


def _difference(part: _Part, module: nn.Module) -> str | None:
    """How the module differs from its record, its tensors aside."""
    if part.path and type(module) is not part.kind:
        return f"its part {part.path} has been exchanged or parametrized"
    for name, method in part.methods.items():
        if getattr(part.kind, name) is not method and not _inherits(part.kind, name, method):
            return f"{part.kind.__name__}.{name} has been replaced"
    for name, recorded in part.settings.items():
        value: Any = module
        for step in name.split("."):
            value = getattr(value, step, _MISSING)
        if not _is_same(value, recorded):
            return f"its setting {dotted(part.path, name)} has changed"
    for name in sorted(part.absent):
        if overrides(module, name) if name in part.methods else hasattr(module, name):
            return f"it has been given {dotted(part.path, name)}"
    children = [name for name, child in module._modules.items() if child is not None]
    if tuple(children) != part.children:
        return f"the parts of {part.path or 'the module'} have changed"
    return None


class Digest(NamedTuple):
    """A part's record as `_native.held` reads it."""

    kind: type | None
    own: dict[str, Any]  # the settings in the instance's dictionary
    empty: tuple[str, ...]  # its dictionaries of hooks
    others: tuple[tuple[Any, Any], ...]  # the rest, each by a getter
    absent: tuple[str, ...]
    names: tuple[str, ...]  # of its children, with those that are None
    children: tuple[str, ...]
    slots: tuple[tuple[str | None, str, torch.Size], ...]  # each tensor's store, name and shape
    tensor_count: int


def _digest(part: _Part, module: nn.Module) -> Digest:
    state, settings = vars(module), part.settings
    return Digest(
        part.kind if part.path else None,
        {name: value for name, value in settings.items() if name in state},
        HOOKS if part.path else (),
        tuple((attrgetter(name), value) for name, value in settings.items() if name not in state),
        tuple(part.absent),
        tuple(module._modules),
        part.children,
        tuple(
            (next((s for s in ("_parameters", "_buffers") if name in state[s]), None), name, shape)
            for name, shape in part.shapes.items()
        ),
        len(module._parameters) + len(module._buffers),
    )


class Snapshot:
    """The record of a module and of everything under it.

    The module's own hooks, class and `forward` are left out, since they run around the fast path.
    """

    def __init__(self, root: nn.Module, kind: type, unwatched: Collection[str]) -> None:
        """`kind` is the class whose `forward` is bypassed. `unwatched` names attributes."""
        self._parts: list[_Part] = []
        digests = []
        queue = [("", root)]
        for path, module in queue:  # breadth first, as it grows
            part = _record(path, module, type(module) if path else kind, unwatched)
            queue += [(dotted(path, name), getattr(module, name)) for name in part.children]
            self._parts.append(part)
            digests.append(_digest(part, module))
        methods = {(part.kind, *item) for part in self._parts for item in part.methods.items()}
        self._digests, self._methods = tuple(digests), tuple(methods)
        self.names = [dotted(part.path, name) for part in self._parts for name in part.shapes]

    def stands_for(self, other: Snapshot) -> bool:
        """Whether both record the same, with no object among the settings that could hide more."""
        return self._parts == other._parts and not any(
            "." in name for part in self._parts for name in part.settings
        )

    def held(self, root: nn.Module) -> list[torch.Tensor] | None:
        """The tensors of `names`: a shortcut for `inspect` that gives up at any doubt."""
        return None if has_global_hooks() else _native.held(root, self._methods, self._digests)

    def weights(self, root: nn.Module, device: torch.device) -> Weights | None:
        """The module's tensors, if it is as recorded, free of hooks, and all on `device`."""
        if has_global_hooks():
            return None
        held = None if is_compiling() else self.held(root)
        found = self.inspect(root) if held is None else dict(zip(self.names, held, strict=True))
        if isinstance(found, str):
            return None
        for tensor in found.values():
            if tensor.device != device:
                return None
        return found

    def inspect(self, root: nn.Module) -> Weights | str:
        """The module's tensors, or why it cannot be bypassed. torch.compile traces this."""
        queue, weights = [root], {}
        for index, part in enumerate(self._parts):
            module = queue[index]
            reason = interference(part.path, module) if part.path else None
            reason = reason or _difference(part, module)
            if reason:
                return reason
            queue += [getattr(module, name) for name in part.children]
            for name, shape in part.shapes.items():
                key, tensor = dotted(part.path, name), getattr(module, name, None)
                if tensor is None or not is_ordinary(tensor) or tensor.shape != shape:
                    return f"its tensor {key} has changed its shape or its class"
                weights[key] = tensor
        return weights
