"""Patching a model, with one line about it in the log."""

from __future__ import annotations

import collections
import contextlib
import sys
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .status import log
from .wrapping import replaced

if TYPE_CHECKING:
    from torch import nn

    from avkern.patching import PatchReport

_outcomes: weakref.WeakKeyDictionary[nn.Module, bool] = weakref.WeakKeyDictionary()


def tell(source: str, model: nn.Module, outcome: str) -> None:
    log.info("avkern: %s, %s: %s", source, type(model).__name__, outcome)


def _calls_our_ops(model: nn.Module) -> bool:
    """Whether its files have imported avkern's ops in place of their own."""
    files = [sys.modules.get(name) for name in {type(x).__module__ for x in model.modules()}]
    return any(
        getattr(value, "__module__", None) == "avkern.compat.vfi"
        for file in filter(None, files)
        for value in filter(callable, list(vars(file).values()))
    )


def _summary(model: nn.Module, report: PatchReport) -> str:
    import torch

    if isinstance(model, torch.jit.ScriptModule):
        return "not patched, as it is compiled with TorchScript"
    clauses = []
    functions = [name for names in report.patched.values() for name in names.split(", ")]
    if counts := collections.Counter(functions):
        clauses.append("patched " + ", ".join(f"{name} x{n}" for name, n in counts.items()))
    if _calls_our_ops(model):
        clauses.append("the pack's CuPy ops are avkern's")
    for reason, n in collections.Counter(report.skipped.values()).items():
        clauses.append(f"skipped {n}, as {reason}")
    return "; ".join(clauses) or "not patched, as avkern has no kernel for any of its parts"


def speed_up(source: str, model: nn.Module) -> None:
    """Patches a model that `source` has loaded, once. Whatever fails, the model still works."""
    import avkern

    if model in _outcomes:
        return
    _outcomes[model] = False
    try:
        report = avkern.patch(model)
        outcome = _summary(model, report)
    except Exception as error:
        with contextlib.suppress(ImportError):  # and then nothing was patched
            avkern.unpatch(model)
        tell(source, model, f"not patched, as patching raised {error!r}")
    else:
        _outcomes[model] = bool(report.patched)
        tell(source, model, outcome)


def is_patched(model: nn.Module) -> bool:
    return _outcomes.get(model, False)


@contextlib.contextmanager
def catching(source: str) -> Iterator[list[nn.Module]]:
    """Speeds up, and lists, each model on which this thread calls `eval()`.

    Nodes hand out no model, or only one that ComfyUI's memory manager has already written its
    changing counters into. But nearly all call `eval()` once the model is built.
    """
    from torch import nn

    caught: list[nn.Module] = []

    def evaluate(original: Any, model: nn.Module) -> Any:
        result = original(model)
        caught.append(model)
        speed_up(source, model)
        return result

    with replaced(nn.Module, "eval", evaluate):
        yield caught
