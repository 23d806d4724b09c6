"""The two places outside its ops where ComfyUI-Frame-Interpolation assumes a CUDA device.

Each is wrapped, not rewritten, and on CUDA runs as it did.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


def _on_other_devices(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """Sends calls of `owner.name` through `wrapper` unless their first tensor is on CUDA."""
    function = getattr(owner, name, None)
    if function is None:
        return

    @functools.wraps(function)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        devices = [x.device for x in (*args, *kwargs.values()) if isinstance(x, torch.Tensor)]
        if not devices or devices[0].type == "cuda":
            return function(*args, **kwargs)
        return wrapper(function, devices[0], *args, **kwargs)

    setattr(owner, name, wrapped)


def _with_dense_frames(function: Any, device: torch.device, /, *args: Any, **kwargs: Any) -> Any:
    return function(*(x.contiguous() if isinstance(x, torch.Tensor) else x for x in args), **kwargs)


def amend_sepconv(module: ModuleType) -> None:
    """The network views its padded frames as flat.

    ComfyUI's frames are channels-last, and only CUDA's padding makes them contiguous.
    """
    _on_other_devices(getattr(module, "Network", None), "forward", _with_dense_frames)


class _CudaMeans(TorchFunctionMode):
    """Makes `tensor.cuda()` move to another device, in this thread."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device = device

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return args[0].to(self.device) if func is torch.Tensor.cuda else func(*args, **kwargs or {})


def _without_cuda(function: Any, device: torch.device, /, *args: Any, **kwargs: Any) -> Any:
    with _CudaMeans(device):
        return function(*args, **kwargs)


def amend_stmfnet(module: ModuleType) -> None:
    """`backwarp` moves its sampling grid with `.cuda()`."""
    _on_other_devices(module, "backwarp", _without_cuda)
