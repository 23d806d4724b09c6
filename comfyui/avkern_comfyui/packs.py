"""ComfyUI-Frame-Interpolation and GIMM-VFI, which are changed as they are imported.

ComfyUI imports packs in any order, under names made from their paths, and GIMM-VFI imports CuPy at
once. So a finder is put in place before any of them, and knows their modules by their files.
"""

import contextlib
import functools
import importlib.abc
import inspect
import re
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from . import models
from .garbage import short_collections
from .status import is_active, or_leave_alone, warn_once
from .wrapping import replaced, wrap_method

_VFI_NODES = re.compile(r"vfi_models\.(?!ops$)\w+")
_GIMM_SPLAT = ".gimmvfi.generalizable_INR.modules.softsplat"

_have_shown_a_model: set[str] = set()  # nodes, which may keep it for their later runs


def _load_on_the_cpu(load: Any, /, *args: Any, **kwargs: Any) -> Any:
    if len(args) < 2 and kwargs.get("map_location") is None:
        kwargs["map_location"] = "cpu"
    return load(*args, **kwargs)


def _run_node(name: str, original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Without a GPU, a checkpoint that was saved from one loads only if it is told where to."""
    import torch

    with models.catching(name) as caught, short_collections(), contextlib.ExitStack() as stack:
        if not torch.cuda.is_available():
            stack.enter_context(replaced(torch, "load", _load_on_the_cpu))
        output = original(*args, **kwargs)
    if caught:
        _have_shown_a_model.add(name)
    elif name not in _have_shown_a_model and _VFI_NODES.fullmatch(original.__module__):
        warn_once(f"{name}: not patched, as it does not call eval() on its model")
    return output


def _serve_ops(module: ModuleType) -> None:
    if _VFI_NODES.fullmatch(module.__name__):
        with or_leave_alone("ComfyUI-Frame-Interpolation's ops"):
            from avkern.compat import vfi

            vfi.install()


def _wrap_nodes(module: ModuleType) -> None:
    with or_leave_alone(module.__name__):
        for name, node in inspect.getmembers(module, inspect.isclass):
            if node.__module__ == module.__name__ and hasattr(node, "FUNCTION"):
                wrap_method(node, node.FUNCTION, functools.partial(_run_node, name))


def _has_nodes(name: str, folders: Sequence[str]) -> bool:
    if name.endswith(".nodes"):
        return any(Path(folder, "gimmvfi", "generalizable_INR").is_dir() for folder in folders)
    return bool(_VFI_NODES.fullmatch(name))


def _has_known_splat(path: str) -> bool:
    """Whether the file defines nothing that callers would miss. Its `cuda_*` serve CuPy alone."""
    source = Path(path).read_text(errors="replace")
    names = re.findall(r"^(?:def|class) (?!cuda_)(\w+)", source, re.MULTILINE)
    return sorted(names) == ["softsplat", "softsplat_func"]


class _Amending(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        _serve_ops(module)
        super().exec_module(module)
        _wrap_nodes(module)


class _GimmSplat(SourceFileLoader):
    """Gives avkern's functions without running the file, which imports CuPy."""

    def exec_module(self, module: ModuleType) -> None:
        with or_leave_alone("GIMM-VFI's softsplat"):
            from avkern.compat import vfi

            vars(module).update(softsplat=vfi.softsplat, softsplat_func=vfi.softsplat_func)
            return
        super().exec_module(module)


class _Finder(importlib.abc.MetaPathFinder):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        is_splat = fullname.endswith(_GIMM_SPLAT)
        if not (is_splat or _has_nodes(fullname, path or ())) or not is_active():
            return None
        spec = PathFinder.find_spec(fullname, path)
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return None
        if is_splat and not _has_known_splat(spec.loader.path):
            warn_once("left GIMM-VFI's softsplat alone, as it is not what this version knows")
            return None
        spec.loader = (_GimmSplat if is_splat else _Amending)(fullname, spec.loader.path)
        return spec


_finder = _Finder()


def watch() -> None:
    """Takes up both packs, whether they have been imported or are yet to be."""
    if _finder in sys.meta_path:
        return
    sys.meta_path.insert(0, _finder)
    for name, module in list(sys.modules.items()):
        if name.startswith("vfi_models.") or name.endswith(".nodes"):
            folder = Path(getattr(module, "__file__", None) or "").parent
            if _has_nodes(name, [str(folder)]) and is_active():
                _serve_ops(module)
                _wrap_nodes(module)
