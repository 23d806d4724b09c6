"""Changes what the imports of another package's modules give, without touching its files."""

from __future__ import annotations

import importlib.abc
import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any


class _Finder(importlib.abc.MetaPathFinder):
    """Stands first in `sys.meta_path`, and answers only for the modules in its two tables."""

    def __init__(self) -> None:
        self.targets: dict[str, ModuleType] = {}
        self.displaced: dict[str, ModuleType | None] = {}  # None if it does not import
        self.amendments: dict[str, Callable[[ModuleType], None]] = {}

    def enlist(self) -> None:
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname in self.targets:
            return ModuleSpec(fullname, _Redirecting())
        if fullname in self.amendments:
            spec = PathFinder.find_spec(fullname, path)
            if spec and isinstance(spec.loader, SourceFileLoader):
                spec.loader = _Amending(fullname, spec.loader.path)
                return spec
        return None


_finder = _Finder()


class _Redirecting(importlib.abc.Loader):
    """An entry in sys.modules would not do: only a load binds a submodule in its package."""

    def exec_module(self, module: ModuleType) -> None:
        # An import returns what it finds here afterwards.
        sys.modules[module.__name__] = _finder.targets[module.__name__]


class _Amending(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _finder.amendments[self.name](module)


def amend(name: str, amendment: Callable[[ModuleType], None]) -> None:
    """Calls `amendment` on the module `name` when it is loaded, and now if it has been."""
    _finder.enlist()
    if name not in _finder.amendments and name in sys.modules:
        amendment(sys.modules[name])
    _finder.amendments[name] = amendment


def redirect(name: str, target: ModuleType) -> None:
    """Serves `target` for imports of `name`, and rebinds what its package has imported so far."""
    _finder.enlist()
    _finder.targets[name] = target
    old = sys.modules.get(name)
    if old is None or old is target:
        return
    sys.modules[name], _finder.displaced[name] = target, old
    successors = {
        id(getattr(old, key)): getattr(target, key) for key in target.__all__ if hasattr(old, key)
    }
    successors[id(old)] = target
    package = name.partition(".")[0]
    for user_name, user in list(sys.modules.items()):
        if user and user_name.partition(".")[0] == package and not user_name.startswith(name + "."):
            for key, value in list(vars(user).items()):
                if id(value) in successors:
                    setattr(user, key, successors[id(value)])


def displaced(name: str) -> ModuleType | None:
    """The module that `redirect` stands in for, if it imports. It is loaded under another name."""
    if name in _finder.targets and name not in _finder.displaced:
        _finder.displaced[name] = None
        try:
            _finder.displaced[name] = _load_aside(name)
        except Exception:  # whatever its dependencies raise
            sys.modules.pop(f"{name}_displaced", None)
    return _finder.displaced.get(name)


def _load_aside(name: str) -> ModuleType:
    found: Any = PathFinder.find_spec(
        name, importlib.import_module(name.rpartition(".")[0]).__path__
    )
    spec: Any = importlib.util.spec_from_file_location(f"{name}_displaced", found.origin)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
