"""Moves the modules that avkern recognises in a PyTorch model onto its kernels."""

from __future__ import annotations

from torch import nn

from . import _balancer, _chain, _lookup, _residual, _rife, _snake, _warp
from ._family import Family, Skip
from ._rebind import Rebinding
from ._replace import BuiltIn
from ._snapshot import dotted

__all__ = ["PatchReport", "patch", "unpatch"]

_REBINDING = Rebinding([_warp.SUBSTITUTION, _lookup.SUBSTITUTION], [_lookup.REWRITE])

# The first that takes a module has it.
_FAMILIES: tuple[Family, ...] = (
    _snake.FAMILY,
    _snake.PLAIN,
    _balancer.FAMILY,
    _rife.FAMILY,
    _chain.FAMILY,
    _REBINDING,
)
_GRAPHED: dict[Family, Family] = {_rife.FAMILY: _rife.GRAPHED}
_BEFORE_PARTS = (*_FAMILIES, *_GRAPHED.values())
_ALL = (*_BEFORE_PARTS, _residual.FAMILY)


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


def patch(model: nn.Module, *, graph: bool = False) -> PatchReport:
    """Speeds up, in place, the modules of a model that avkern has kernels for.

    A module is patched only if a trial on small inputs shows that it computes what avkern does.
    Whenever the fast path cannot honour a call, as under hooks, offloading or ONNX export, the
    module's own `forward` runs. Parameters, buffers and the state dict stay as they are, so the
    model may be patched before or after it is loaded, moved or given to an optimiser. Copies and
    pickles of a patched model are patched too.

    Patching again takes up modules whose settings or parts have changed, and reports those that
    run their own `forward`.

    Args:
        model: Any module.
        graph: Whether a network that is patched as a whole, as RIFE is, replays a CUDA graph. That
            saves the host's time, and keeps the memory of a call for each of the last two sizes.

    Returns:
        A report of what was patched, and what was skipped and why. Its `undo()` reverses the
        call.
    """
    _require_module("patch", model)
    report = PatchReport()
    _Walk(report, _GRAPHED if graph else {}).visit("", model, ())
    return report


def unpatch(model: nn.Module) -> None:
    """Restores every patched module: for a copy or a loaded pickle, which has no report."""
    _require_module("unpatch", model)
    for module in model.modules():
        for family in _ALL:
            if family.is_patched(module):
                family.restore(module)


class _Walk:
    """Patches the outermost modules that some family takes; a shared one only once."""

    def __init__(self, report: PatchReport, variants: dict[Family, Family]) -> None:
        self._report, self._variants = report, variants
        self._seen: set[int] = set()

    def visit(self, name: str, module: nn.Module, refused: tuple[Family, ...]) -> None:
        """`refused` have skipped a module around this one, whose entry stands for its parts."""
        if id(module) in self._seen:
            return
        self._seen.add(id(module))
        owner = next((family for family in _BEFORE_PARTS if family.is_patched(module)), None)
        if owner in self._variants:
            owner.restore(module)
            owner = None
        resembled = (
            self._variants.get(family, family) for family in _FAMILIES if family.resembles(module)
        )
        for family in [owner] if owner else resembled:
            if self._try(family, name, module, is_told=bool(owner) or family not in refused):
                owner = family
                break
            refused += (family,)
        if isinstance(module, BuiltIn) or (owner and owner.takes_parts):
            return
        for child_name, child in module.named_children():
            self.visit(dotted(name, child_name), child, refused)
        if not owner and (
            _residual.FAMILY.is_patched(module) or _residual.FAMILY.resembles(module)
        ):
            self._try(_residual.FAMILY, name, module, is_told=True)

    def _try(self, family: Family, name: str, module: nn.Module, *, is_told: bool) -> bool:
        try:
            family.apply(module)
        except Skip as reason:
            if is_told:
                self._report.skipped.setdefault(name, str(reason))
            return False
        if family.takes_parts:  # otherwise the reason says what it has missed
            self._report.skipped.pop(name, None)
        self._report.patched[name] = family.describe(module)
        self._report._changes.append((family, module))
        return True


def _require_module(function: str, model: object) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(
            f"{function}: model must be a torch.nn.Module, not {type(model).__name__}; "
            "for a pipeline, pass the module that it holds, such as its vocoder"
        )


def _count(modules: int) -> str:
    return f"{modules} module{'' if modules == 1 else 's'}"
