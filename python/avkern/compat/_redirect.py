"""Makes a submodule of another package resolve to one of ours, without touching its files."""

from __future__ import annotations

import importlib.abc
import importlib.machinery
import sys
from collections.abc import Sequence
from types import ModuleType


class _Redirect(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """An entry in sys.modules would not do: only a load binds a submodule in its package."""

    def __init__(self, name: str, target: ModuleType) -> None:
        self.name = name
        self.target = target

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        return importlib.machinery.ModuleSpec(fullname, self) if fullname == self.name else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[self.name] = self.target  # an import returns what it finds here afterwards


def redirect(name: str, target: ModuleType) -> None:
    """Serves `target` for imports of `name`, and rebinds what its package has imported so far."""
    if not any(isinstance(finder, _Redirect) and finder.name == name for finder in sys.meta_path):
        sys.meta_path.insert(0, _Redirect(name, target))
    old = sys.modules.get(name)
    if old is None or old is target:
        return
    sys.modules[name] = target
    successors = {
        id(getattr(old, key)): getattr(target, key) for key in target.__all__ if hasattr(old, key)
    }
    successors[id(old)] = target
    package = name.partition(".")[0]
    for module_name, module in list(sys.modules.items()):
        if (
            module_name.partition(".")[0] == package
            and module is not None
            and not module_name.startswith(name + ".")
        ):
            names = vars(module)
            names.update(
                {
                    key: successors[id(value)]
                    for key, value in names.items()
                    if id(value) in successors
                }
            )
