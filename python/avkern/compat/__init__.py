"""The names that existing model code imports, with their argument names and order.

* `avkern.compat.vfi`: ComfyUI-Frame-Interpolation's `vfi_models.ops`
* `avkern.compat.bigvgan`: BigVGAN's fused `Activation1d`
* `avkern.compat.icefall`: Zipformer's `BalancerFunction`
* `avkern.compat.diffusion`: `video_denoise_step`

Classes that are `torch.autograd.Function` there have only `apply` here; the functions behind it
carry the gradients.
"""

import importlib
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    if name in ("bigvgan", "diffusion", "icefall", "vfi"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
