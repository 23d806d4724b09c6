"""What `patch` needs from each kind of module that it knows, and the trials that they share."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Protocol

import torch
from torch import nn

import avkern

# Float32 evaluations of one formula differ by about 1e-6 of the result's size, and different
# formulas by far more.
_TRIAL_TOLERANCE = 1e-4


class Skip(Exception):
    """A module cannot be patched; the message is the reason that the report gives."""


class Rule(Protocol):
    """One kind of module. Each is a Python module of this package."""

    FUNCTION: str

    def resembles(self, module: nn.Module) -> bool:
        """Whether the module looks enough like this kind to appear in the report."""

    def apply(self, module: nn.Module) -> None:
        """Patches the module, or raises Skip and changes nothing."""

    def is_patched(self, module: nn.Module) -> bool:
        """Whether `apply` has changed the module, or the one that it is a copy of."""

    def restore(self, module: nn.Module) -> None:
        """Reverses `apply`."""


@contextlib.contextmanager
def trial() -> Iterator[torch.Generator]:
    """Runs a model's code on the CPU, apart from the caller's modes and random stream."""
    with (
        avkern.use("cpu"),
        torch.device("cpu"),
        torch.autocast("cpu", enabled=False),
        torch.inference_mode(False),
        torch.random.fork_rng(devices=[]),
    ):
        try:
            yield torch.Generator().manual_seed(0)
        except Skip:
            raise
        except Exception as error:
            raise Skip(f"a trial on the CPU raised {type(error).__name__}: {error}") from error


def agree(theirs: object, ours: torch.Tensor) -> bool:
    """Whether two results of a trial come from the same formula."""
    if not isinstance(theirs, torch.Tensor) or theirs.shape != ours.shape:
        return False
    return bool((theirs - ours).abs().max() <= _TRIAL_TOLERANCE * ours.abs().max())
