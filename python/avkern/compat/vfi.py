"""ComfyUI-Frame-Interpolation's `vfi_models.ops`, on any device and without CuPy."""

from __future__ import annotations

import functools
import sys
from typing import Any

import torch
from torch import nn

import avkern
from avkern import _devices
from avkern._traceable import attribute, constant
from avkern.patching._serving import warn_once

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
    word + suffix: (word.removesuffix("max"), eps)
    for word in ("sum", "avg", "linear", "soft", "softmax")
    for suffix, eps in (("", "add"), ("-addeps", "add"), ("-zeroeps", "zero"), ("-clipeps", "clip"))
}
_TYPES = {"summation": "sum", "average": "avg", "linear": "linear", "softmax": "soft"}


def install() -> None:
    """Makes `vfi_models.ops` resolve to this module, in this process.

    It may be called before or after ComfyUI-Frame-Interpolation is imported, and more than once.
    Its modules that have already imported these names get the new ones. The SepConv and ST-MFNet
    models, which assume CUDA in one place each, are made to run on other devices too. Tensors on
    an NVIDIA card that this build cannot serve go to the package's own ops, if those import.
    """
    _imports.redirect("vfi_models.ops", sys.modules[__name__])
    _imports.amend("vfi_models.sepconv.sepconv_enhanced", _vfi_models.amend_sepconv)
    _imports.amend("vfi_models.stmfnet.stmfnet_arch", _vfi_models.amend_stmfnet)


def init() -> None:
    """Does nothing: there is nothing to compile or start."""


@constant
def _is_left_to_theirs(index: int) -> bool:
    fault = "" if torch.version.hip else _devices.why_unserved(index)
    return bool(fault) and _start(_imports.displaced("vfi_models.ops"), fault)


@functools.cache
def _start(theirs: Any, fault: str) -> bool:
    if theirs is not None:
        warn_once(
            f"avkern cannot serve this card ({fault}), so ComfyUI-Frame-Interpolation's own ops "
            "run there; `python -m avkern` says more"
        )
        theirs.init()
    return theirs is not None


def _theirs(x: torch.Tensor) -> Any:
    """The ops that `install` displaced, where only they can compute on `x`; otherwise None."""
    if attribute(x, "is_cuda", False) and _is_left_to_theirs(x.device.index):
        return _imports.displaced("vfi_models.ops")
    return None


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
        if theirs := _theirs(tenIn):
            return theirs.sepconv_func.apply(tenIn, tenVer, tenHor)  # type: ignore[no-any-return]
        return avkern.sepconv(_widen(tenIn), _widen(tenVer), _widen(tenHor))


class costvol_func:
    """`avkern.costvol` with 81 planes, in float32 under autocast."""

    @staticmethod
    def apply(tenOne: torch.Tensor, tenTwo: torch.Tensor) -> torch.Tensor:
        if theirs := _theirs(tenOne):
            return theirs.costvol_func.apply(tenOne, tenTwo)  # type: ignore[no-any-return]
        return avkern.costvol(_widen(tenOne), _widen(tenTwo))


class softsplat_func:
    """`avkern.softsplat` in its `sum` mode, in float32 under autocast."""

    @staticmethod
    def apply(tenIn: torch.Tensor, tenFlow: torch.Tensor) -> torch.Tensor:
        if theirs := _theirs(tenIn):
            return theirs.softsplat_func.apply(tenIn, tenFlow)  # type: ignore[no-any-return]
        return avkern.softsplat(_widen(tenIn), _widen(tenFlow))


def softsplat(
    tenIn: torch.Tensor,
    tenFlow: torch.Tensor,
    tenMetric: torch.Tensor | None,
    strMode: str,
    return_norm: bool = False,
) -> Any:
    """`avkern.softsplat`, in float32 under autocast.

    `strMode` is `sum` or `avg` with no metric, or `linear`, `soft` or `softmax` with one. It may
    end in `-addeps` (the default), `-zeroeps` or `-clipeps`. With `return_norm`, as in GIMM-VFI,
    every mode but `sum` returns the weighted sum and its guarded divisor.
    """
    if strMode not in _MODES:
        raise ValueError(
            "softsplat: strMode must be sum, avg, linear, soft or softmax, "
            f"with an optional -addeps, -zeroeps or -clipeps, not {strMode!r}"
        )
    mode, eps = _MODES[strMode]
    metric = None if tenMetric is None else _widen(tenMetric)
    if mode == "sum" or not (return_norm or _theirs(tenIn)):
        if metric is None and mode == "sum":
            return softsplat_func.apply(tenIn, tenFlow)
        return avkern.softsplat(_widen(tenIn), _widen(tenFlow), metric, mode, eps)
    total, divisor = _splat_apart(_widen(tenIn), tenFlow, metric, mode, eps)
    return (total, divisor) if return_norm else total / divisor


def _splat_apart(
    x: torch.Tensor, flow: torch.Tensor, metric: torch.Tensor | None, mode: str, eps: str
) -> tuple[torch.Tensor, torch.Tensor]:
    if (metric is None) != (mode == "avg"):
        need = "takes no" if mode == "avg" else "needs a"
        raise ValueError(f"softsplat: the mode {mode} {need} metric")
    wide = torch.promote_types(x.dtype, torch.float32)
    weight = torch.ones_like(x[:, :1], dtype=wide) if metric is None else metric.to(wide)
    weight = weight.exp() if mode == "soft" else weight
    both = softsplat_func.apply(torch.cat([x * weight, weight], 1), flow.to(wide))
    total, divisor = both[:, :-1], both[:, -1:]
    if eps == "zero":
        return total, divisor.masked_fill(divisor == 0, 1)
    return total, divisor + 1e-7 if eps == "add" else divisor.clamp(min=1e-7)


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
    return softsplat(tenInput, tenFlow, metric, _TYPES[strType] + "-zeroeps")  # type: ignore[no-any-return]


class ModuleSoftsplat(nn.Module):
    """`FunctionSoftsplat` as a module."""

    def __init__(self, strType: str) -> None:
        super().__init__()
        self.strType = strType

    def forward(
        self, tenInput: torch.Tensor, tenFlow: torch.Tensor, tenMetric: torch.Tensor | None
    ) -> torch.Tensor:
        return FunctionSoftsplat(tenInput, tenFlow, tenMetric, self.strType)


def _either(older: str, first: Any, newer: str, second: Any) -> torch.Tensor:
    if (first is None) == (second is None):
        raise TypeError(f"FunctionCorrelation: give exactly one of {older} and {newer}")
    return second if first is None else first  # type: ignore[no-any-return]


def FunctionCorrelation(
    tenFirst: torch.Tensor | None = None,
    tenSecond: torch.Tensor | None = None,
    *,
    tenOne: torch.Tensor | None = None,
    tenTwo: torch.Tensor | None = None,
) -> torch.Tensor:
    """`avkern.correlation` with 81 planes. pytorch-pwc names the images `tenOne` and `tenTwo`."""
    one = _either("tenFirst", tenFirst, "tenOne", tenOne)
    two = _either("tenSecond", tenSecond, "tenTwo", tenTwo)
    if theirs := _theirs(one):
        return theirs.FunctionCorrelation(one, two)  # type: ignore[no-any-return]
    return avkern.correlation(one, two)


class _FunctionCorrelation:
    """`FunctionCorrelation` in the form of an autograd function."""

    @staticmethod
    def apply(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        return FunctionCorrelation(first, second)


class ModuleCorrelation(nn.Module):
    """`FunctionCorrelation` as a module."""

    def forward(
        self,
        tenFirst: torch.Tensor | None = None,
        tenSecond: torch.Tensor | None = None,
        *,
        tenOne: torch.Tensor | None = None,
        tenTwo: torch.Tensor | None = None,
    ) -> torch.Tensor:
        return FunctionCorrelation(tenFirst, tenSecond, tenOne=tenOne, tenTwo=tenTwo)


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
        if theirs := _theirs(input):
            return theirs.FunctionAdaCoF.apply(input, weight, offset_i, offset_j, dilation)  # type: ignore[no-any-return]
        return avkern.adacof(input, weight, offset_i, offset_j, dilation)


def batch_edt(img: torch.Tensor, block: int = 1024) -> torch.Tensor:
    """`avkern.distance_transform` of `[N, H, W]` or `[N, 1, H, W]`.

    The result has the shape and type of `img`, so an integer image gets truncated distances.
    `block` is ignored.
    """
    if img.ndim != 3 and (img.ndim != 4 or img.shape[1] != 1):
        raise ValueError(f"batch_edt: img must be [N, H, W] or [N, 1, H, W], not {list(img.shape)}")
    if theirs := _theirs(img):
        return theirs.batch_edt(img, block)  # type: ignore[no-any-return]
    mask = img.detach().flatten(0, -3)
    return (
        avkern.distance_transform(mask if mask.is_floating_point() else mask.float())
        .to(img.dtype)
        .view(img.shape)
    )
