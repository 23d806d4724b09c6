"""The names that existing model code imports, with their argument names and order.

* `avkern.compat.vfi`: ComfyUI-Frame-Interpolation's `vfi_models.ops`
* `avkern.compat.bigvgan`: BigVGAN's fused `Activation1d`
* `avkern.compat.icefall`: Zipformer's `BalancerFunction`
* `avkern.compat.diffusion`: `video_denoise_step`
* `CorrBlock`, `BidirCorrBlock`: RAFT's and AMT's
* `SpatialCorrelationSampler`, `spatial_correlation_sample`: that package's

Classes that are `torch.autograd.Function` there have only `apply` here; the functions behind it
carry the gradients.
"""

import importlib
from typing import Any

_HOMES = {
    **dict.fromkeys(("CorrBlock", "BidirCorrBlock"), "_raft"),
    **dict.fromkeys(("SpatialCorrelationSampler", "spatial_correlation_sample"), "_sampler"),
}


def __getattr__(name: str) -> Any:
    if name in ("bigvgan", "diffusion", "icefall", "vfi"):
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
