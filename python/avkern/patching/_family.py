"""What `patch` needs from each family of modules that it knows."""

from __future__ import annotations

from typing import Protocol

from torch import nn


class Skip(Exception):
    """A module cannot be patched; the message is the reason that the report gives."""


class Family(Protocol):
    """One kind of module, and one way to patch it. `_replace.Replacement` is the usual way."""

    @property
    def takes_parts(self) -> bool:
        """Whether a patched module does its parts' work, so that no other family need see them."""

    def describe(self, module: nn.Module) -> str:
        """What the report says that a patched module calls."""

    def resembles(self, module: nn.Module, /) -> bool:
        """Whether the module looks enough like this family to appear in the report."""

    def apply(self, module: nn.Module) -> None:
        """Patches the module, or raises Skip. It may be patched already."""

    def is_patched(self, module: nn.Module) -> bool:
        """Whether `apply` has changed the module, or the one that it is a copy of."""

    def restore(self, module: nn.Module) -> None:
        """Reverses `apply`, whatever has been done to the module since."""
