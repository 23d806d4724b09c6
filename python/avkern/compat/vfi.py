"""ComfyUI-Frame-Interpolation's `vfi_models.ops`, on any device and without CuPy."""

from __future__ import annotations

import sys
from typing import Any

import torch
from torch import nn

import avkern

from . import _imports, _vfi_models

__all__ = [
    "FunctionAdaCoF",
    "FunctionCorrelation",
    "FunctionSoftsplat",
    "ModuleCorrelation",
    "ModuleSoftsplat",
    "_FunctionCorrelation",
    "batch_edt",
    "costvol_func",
    "init",
    "install",
    "sepconv_func",
    "softsplat",
    "softsplat_func",
]

# The `mode` and `eps` of avkern.softsplat for each strMode, and its `mode` for each strType.
_MODES: dict[str, Any] = {
    mode + suffix: (mode, eps)
    for mode in ("sum", "avg", "linear", "soft")
    for suffix, eps in (("", "add"), ("-addeps", "add"), ("-zeroeps", "zero"), ("-clipeps", "clip"))
}
_TYPES = {"summation": "sum", "average": "avg", "linear": "linear", "softmax": "soft"}


def install() -> None:
    """Makes `vfi_models.ops` resolve to this module, in this process.

    It may be called before or after ComfyUI-Frame-Interpolation is imported, and more than once.
    Its modules that have already imported these names get the new ones. The SepConv and ST-MFNet
    models, which assume CUDA in one place each, are made to run on other devices too.
    """
    _imports.redirect("vfi_models.ops", sys.modules[__name__])
    _imports.amend("vfi_models.sepconv.sepconv_enhanced", _vfi_models.amend_sepconv)
    _imports.amend("vfi_models.stmfnet.stmfnet_arch", _vfi_models.amend_stmfnet)


def init() -> None:
    """Does nothing: there is nothing to compile or start."""


def _widen(tensor: torch.Tensor) -> torch.Tensor:
    """A half-precision tensor as float32 under autocast; otherwise the tensor itself."""
    device = tensor.device.type
    half = tensor.dtype in (torch.float16, torch.bfloat16)
    return (
        tensor.float()
        if half and device in ("cuda", "cpu") and torch.is_autocast_enabled(device)
        else tensor
    )


class sepconv_func:
    """`avkern.sepconv`, in float32 under autocast."""

    @staticmethod
    def apply(tenIn: torch.Tensor, tenVer: torch.Tensor, tenHor: torch.Tensor) -> torch.Tensor:
        return avkern.sepconv(_widen(tenIn), _widen(tenVer), _widen(tenHor))


class costvol_func:
    """`avkern.costvol` with 81 planes, in float32 under autocast."""

    @staticmethod
    def apply(tenOne: torch.Tensor, tenTwo: torch.Tensor) -> torch.Tensor:
        return avkern.costvol(_widen(tenOne), _widen(tenTwo))


class softsplat_func:
    """`avkern.softsplat` in its `sum` mode, in float32 under autocast."""

    @staticmethod
    def apply(tenIn: torch.Tensor, tenFlow: torch.Tensor) -> torch.Tensor:
        return avkern.softsplat(_widen(tenIn), _widen(tenFlow))


def softsplat(
    tenIn: torch.Tensor, tenFlow: torch.Tensor, tenMetric: torch.Tensor | None, strMode: str
) -> torch.Tensor:
    """`avkern.softsplat`, in float32 under autocast.

    `strMode` is `sum` or `avg` with no metric, or `linear` or `soft` with one. It may end
    in `-addeps` (the default), `-zeroeps` or `-clipeps`.
    """
    if strMode not in _MODES:
        raise ValueError(
            "softsplat: strMode must be sum, avg, linear or soft, "
            f"with an optional -addeps, -zeroeps or -clipeps, not {strMode!r}"
        )
    metric = None if tenMetric is None else _widen(tenMetric)
    return avkern.softsplat(_widen(tenIn), _widen(tenFlow), metric, *_MODES[strMode])


def FunctionSoftsplat(
    tenInput: torch.Tensor, tenFlow: torch.Tensor, tenMetric: torch.Tensor | None, strType: str
) -> torch.Tensor:
    """`softsplat` under its older names, always with the `zero` rule.

    `strType` is `summation` or `average`, which ignore the metric, or `linear` or
    `softmax`.
    """
    if strType not in _TYPES:
        raise ValueError(
            f"softsplat: strType must be summation, average, linear or softmax, not {strType!r}"
        )
    metric = tenMetric if strType in ("linear", "softmax") else None
    return softsplat(tenInput, tenFlow, metric, _TYPES[strType] + "-zeroeps")


class ModuleSoftsplat(nn.Module):
    """`FunctionSoftsplat` as a module."""

    def __init__(self, strType: str) -> None:
        super().__init__()
        self.strType = strType

    def forward(
        self, tenInput: torch.Tensor, tenFlow: torch.Tensor, tenMetric: torch.Tensor | None
    ) -> torch.Tensor:
        return FunctionSoftsplat(tenInput, tenFlow, tenMetric, self.strType)


def FunctionCorrelation(tenFirst: torch.Tensor, tenSecond: torch.Tensor) -> torch.Tensor:
    """`avkern.correlation` with 81 planes."""
    return avkern.correlation(tenFirst, tenSecond)


class _FunctionCorrelation:
    """`FunctionCorrelation` in the form of an autograd function."""

    @staticmethod
    def apply(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        return FunctionCorrelation(first, second)


class ModuleCorrelation(nn.Module):
    """`FunctionCorrelation` as a module."""

    def forward(self, tenFirst: torch.Tensor, tenSecond: torch.Tensor) -> torch.Tensor:
        return FunctionCorrelation(tenFirst, tenSecond)


class FunctionAdaCoF:
    """`avkern.adacof`; `offset_i` is vertical and `offset_j` horizontal."""

    @staticmethod
    def apply(
        input: torch.Tensor,
        weight: torch.Tensor,
        offset_i: torch.Tensor,
        offset_j: torch.Tensor,
        dilation: int,
    ) -> torch.Tensor:
        return avkern.adacof(input, weight, offset_i, offset_j, dilation)


def batch_edt(img: torch.Tensor, block: int = 1024) -> torch.Tensor:
    """`avkern.distance_transform` of `[N, H, W]` or `[N, 1, H, W]`.

    The result has the shape and type of `img`, so an integer image gets truncated distances.
    `block` is ignored.
    """
    if img.ndim != 3 and (img.ndim != 4 or img.shape[1] != 1):
        raise ValueError(f"batch_edt: img must be [N, H, W] or [N, 1, H, W], not {list(img.shape)}")
    mask = img.detach().flatten(0, -3)
    return (
        avkern.distance_transform(mask if mask.is_floating_point() else mask.float())
        .to(img.dtype)
        .view(img.shape)
    )
