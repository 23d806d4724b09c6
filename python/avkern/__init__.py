"""Custom kernels for video and audio models, on CUDA, OpenCL and the CPU.

The functions take PyTorch tensors, NumPy arrays and other DLPack arrays, and return the same kind.
Importing this package imports none of those libraries.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from avkern import _native
from avkern._devices import Device, devices, use
from avkern.ops.adacof import adacof
from avkern.ops.alias_free_snake import alias_free_snake
from avkern.ops.balancer import balance, balancer_backward
from avkern.ops.conv_epilogue import conv_epilogue
from avkern.ops.correlation_lookup import correlation_lookup
from avkern.ops.denoise_step import denoise_step
from avkern.ops.distance_transform import distance_transform
from avkern.ops.resize_add import resize_add
from avkern.ops.sepconv import sepconv
from avkern.ops.snake import snake
from avkern.ops.softsplat import softsplat
from avkern.ops.volume import correlation, costvol
from avkern.ops.warp import warp
from avkern.ops.warp_blend import warp_blend
from avkern.ops.warp_concat import warp_concat

if TYPE_CHECKING:
    from avkern.patching import patch as patch
    from avkern.patching import unpatch as unpatch

__version__: str = _native.version

# Without patch and unpatch, so that `from avkern import *` needs no PyTorch.
__all__ = [
    "Device",
    "adacof",
    "alias_free_snake",
    "balance",
    "balancer_backward",
    "conv_epilogue",
    "correlation",
    "correlation_lookup",
    "costvol",
    "denoise_step",
    "devices",
    "distance_transform",
    "resize_add",
    "sepconv",
    "snake",
    "softsplat",
    "use",
    "warp",
    "warp_blend",
    "warp_concat",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("patch", "unpatch"):
            return getattr(importlib.import_module("avkern.patching"), name)
        if name == "compat":
            return importlib.import_module("avkern.compat")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if sys.modules.get("torch"):
    importlib.import_module("avkern.torch")
