"""Moves the modules that avkern recognises in a PyTorch model onto its kernels."""

from __future__ import annotations

from torch import nn

from . import _balancer, _snake
from ._family import Family, Skip
from ._snapshot import dotted

__all__ = ["PatchReport", "patch", "unpatch"]

# The first that takes a module has it.
_FAMILIES: tuple[Family, ...] = (_snake.FAMILY, _balancer.FAMILY)


class PatchReport:
    """What one call of `patch` did. Modules go by their names in `model.named_modules()`.

    Attributes:
        patched: The avkern function that each patched module now calls.
        skipped: Why each module that resembles a known one was left alone.
    """

    def __init__(self) -> None:
        self.patched: dict[str, str] = {}
        self.skipped: dict[str, str] = {}
        self._changes: list[tuple[Family, nn.Module]] = []

    def undo(self) -> None:
        """Restores the modules in `patched`, which keep their weights. It acts only once."""
        while self._changes:
            family, module = self._changes.pop()
            if family.is_patched(module):
                family.restore(module)

    def __repr__(self) -> str:
        lines = [f"avkern patched {_count(len(self.patched))} and skipped {len(self.skipped)}"]
        for verb, entries in (("patched", self.patched), ("skipped", self.skipped)):
            groups: dict[str, list[str]] = {}
            for name, detail in entries.items():
                groups.setdefault(detail, []).append(name or "the model itself")
            for detail, (first, *rest) in groups.items():
                lines.append(
                    f"  {verb} {first}{f' and {len(rest)} more' if rest else ''}: {detail}"
                )
        return "\n".join(lines)


def patch(model: nn.Module) -> PatchReport:
    """Speeds up, in place, the modules of a model that avkern has kernels for.

    A module is patched only if a trial on small inputs shows that it computes what avkern does.
    Whenever the fast path cannot honour a call, as under hooks, offloading or ONNX export, the
    module's own `forward` runs. Parameters, buffers and the state dict stay as they are, so the
    model may be patched before or after it is loaded, moved or given to an optimiser. Copies and
    pickles of a patched model are patched too.

    Patching again takes up modules whose settings or parts have changed, and reports those that
    run their own `forward`.

    Returns:
        A report of what was patched, and what was skipped and why. Its `undo()` reverses the
        call.
    """
    _require_module("patch", model)
    report = PatchReport()
    _visit("", model, report, set(), ())
    return report


def unpatch(model: nn.Module) -> None:
    """Restores every patched module: for a copy or a loaded pickle, which has no report."""
    _require_module("unpatch", model)
    for module in model.modules():
        for family in _FAMILIES:
            if family.is_patched(module):
                family.restore(module)


def _visit(
    name: str, module: nn.Module, report: PatchReport, seen: set[int], refused: tuple[Family, ...]
) -> None:
    """Patches the outermost modules that some family takes; a shared one only once.

    `refused` are the families that have skipped a module around this one. That module's entry in
    the report stands for its parts.
    """
    if id(module) in seen:
        return
    seen.add(id(module))
    families = [family for family in _FAMILIES if family.is_patched(module)]
    was_patched = bool(families)
    for family in families or [family for family in _FAMILIES if family.resembles(module)]:
        try:
            family.apply(module)
        except Skip as reason:
            if was_patched or family not in refused:
                report.skipped.setdefault(name, str(reason))
            refused += (family,)
        else:
            report.skipped.pop(name, None)
            report.patched[name] = family.name
            report._changes.append((family, module))
            return
    if not was_patched:
        for child_name, child in module.named_children():
            _visit(dotted(name, child_name), child, report, seen, refused)


def _require_module(function: str, model: object) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(
            f"{function}: model must be a torch.nn.Module, not {type(model).__name__}; "
            "for a pipeline, pass the module that it holds, such as its vocoder"
        )


def _count(modules: int) -> str:
    return f"{modules} module{'' if modules == 1 else 's'}"
