"""Moves the modules that avkern recognises in a PyTorch model onto its kernels."""

from __future__ import annotations

from collections.abc import Iterator

from torch import nn

from . import _balancer, _snake
from ._rule import Rule, Skip

__all__ = ["PatchReport", "patch", "unpatch"]

_RULES: tuple[Rule, ...] = (_snake, _balancer)


class PatchReport:
    """What one call of `patch` did. Modules go by their names in `model.named_modules()`.

    Attributes:
        patched: The avkern function that each patched module now calls.
        skipped: Why each module that resembles a known one was left alone.
    """

    def __init__(self) -> None:
        self.patched: dict[str, str] = {}
        self.skipped: dict[str, str] = {}
        self._changes: list[tuple[Rule, nn.Module]] = []

    def undo(self) -> None:
        """Restores the modules in `patched`, which keep their weights. It acts only once."""
        while self._changes:
            rule, module = self._changes.pop()
            if rule.is_patched(module):
                rule.restore(module)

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
    """Speeds up, in place, the alias-free Snake activations and Zipformer Balancers in a model.

    A module is patched only if a trial on a small input shows that it computes what avkern does.
    Parameters, buffers and the state dict stay as they are, so the model may be patched before or
    after it is loaded, moved or given to an optimiser. Copies and pickles of a patched model are
    patched too.

    Returns:
        A report of what was patched, and what was skipped and why. Its `undo()` reverses the
        call.
    """
    _require_module("patch", model)
    report = PatchReport()
    for name, module, rule in _candidates("", model, set()):
        try:
            if rule.is_patched(module):
                raise Skip("it is already patched")
            rule.apply(module)
        except Skip as reason:
            report.skipped[name] = str(reason)
        else:
            report.patched[name] = rule.FUNCTION
            report._changes.append((rule, module))
    return report


def unpatch(model: nn.Module) -> None:
    """Restores every patched module: for a copy or a loaded pickle, which has no report."""
    _require_module("unpatch", model)
    for module in model.modules():
        for rule in _RULES:
            if rule.is_patched(module):
                rule.restore(module)


def _candidates(
    name: str, module: nn.Module, seen: set[int]
) -> Iterator[tuple[str, nn.Module, Rule]]:
    """Yields the outermost modules that some rule has an answer for; a shared one only once."""
    if id(module) in seen:
        return
    seen.add(id(module))
    for rule in _RULES:
        if rule.resembles(module):
            yield name, module, rule
            return
    for child_name, child in module.named_children():
        yield from _candidates(f"{name}.{child_name}" if name else child_name, child, seen)


def _require_module(function: str, model: object) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(
            f"{function}: model must be a torch.nn.Module, not {type(model).__name__}; "
            "for a pipeline, pass the module that it holds, such as its vocoder"
        )


def _count(modules: int) -> str:
    return f"{modules} module{'' if modules == 1 else 's'}"
