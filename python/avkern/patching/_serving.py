"""Which calls avkern can take over, by their tensors and by what PyTorch is doing around them.

torch.compile traces all of this, and guards on what it reads.
"""

from __future__ import annotations

import functools
import warnings
import weakref
from collections.abc import Callable, Hashable, Sequence

import torch
from torch import nn
from torch.compiler import is_compiling
from torch.utils._device import DeviceContext

from avkern import _devices, _native
from avkern._traceable import constant
from avkern.torch import _layer

ORDINARY = (torch.Tensor, nn.Parameter)


def is_transformed() -> bool:
    """Whether something is at work that needs PyTorch's own operators to see through."""
    return _layer.is_transformed() or (
        torch.onnx.is_in_onnx_export() if is_compiling() else torch._C._is_tracing()
    )


def is_ordinary(tensor: object) -> bool:
    """False for a subclass, such as a quantised or sharded weight, but for a compiler's own."""
    if type(tensor) in ORDINARY:
        return True
    return is_compiling() and type(tensor).__name__ in ("FakeTensor", "FunctionalTensor")


@functools.cache
def warn_once(message: str) -> None:
    warnings.warn(message, stacklevel=1)


def _serves_cuda(index: int) -> bool:
    if torch.version.hip:  # ROCm's devices are "cuda" too
        return _declines("avkern cannot read ROCm tensors")
    fault = _devices.why_unserved(index)
    return not fault or _declines(f"avkern cannot serve this card ({fault})")


def _declines(fault: str) -> bool:
    warn_once(f"{fault}, so the model's own code runs there; `python -m avkern` says more")
    return False


@constant
def _serves(kind: str, index: int, is_double: bool) -> bool:
    if kind == "cuda":
        return _serves_cuda(index)
    if kind == "cpu":
        return not (is_double and _devices.open_for_host(None)[1].name.startswith("opencl"))
    return kind != "meta" and _declines(f"avkern cannot read {kind} tensors")


def serves(x: torch.Tensor) -> bool:
    """Whether avkern computes on the tensor where it lies. It warns once of a device it cannot."""
    device = x.device
    return is_ordinary(x) and _serves(device.type, device.index, x.dtype == torch.float64)


def is_unwatched(tensors: tuple[torch.Tensor | None, ...]) -> bool:
    """Whether ops may run on the tensors where no compiler, mode or subclass sees them."""
    if is_compiling():
        return False
    if not torch._C._is_torch_function_mode_enabled():
        return _native.locate(tensors) is not None
    modes = torch.overrides._get_current_function_mode_stack()
    with torch._C.DisableTorchFunction():
        is_plain = _native.locate(tensors) is not None
    return is_plain and all(type(mode) is DeviceContext for mode in modes)


class Verdicts:
    """Remembers checks of tensors that a model builds once and passes at each call, such as grids.

    A check waits for the GPU. So it gives up on a caller that makes new tensors every time.
    """

    _MOST_MISSES = 64

    def __init__(self) -> None:
        self._known: dict[Hashable, tuple[bool, list[weakref.ref[torch.Tensor]]]] = {}
        self._misses = 0

    def ask(
        self, tensors: Sequence[torch.Tensor], about: Hashable, check: Callable[[], bool]
    ) -> bool:
        key = (
            about,
            *[(id(x), x.data_ptr(), 0 if x.is_inference() else x._version) for x in tensors],
        )
        if known := self._known.get(key):
            self._misses = 0
            return known[0]
        if self._misses >= self._MOST_MISSES or (
            any(x.is_cuda for x in tensors) and torch.cuda.is_current_stream_capturing()
        ):
            return False
        self._misses += 1
        verdict = check()
        self._known[key] = (
            verdict,
            [weakref.ref(x, lambda _: self._known.pop(key, None)) for x in tensors],
        )
        return verdict
