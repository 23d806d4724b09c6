"""ComfyUI's own loaders: of RIFE and FILM, of RAFT, and of audio VAEs with their vocoders."""

import contextlib
import functools
import re
from typing import Any

from . import models
from .status import is_active, or_leave_alone, warn_once
from .wrapping import replaced, wrap_method

_NODES = {"FrameInterpolationModelLoader": "RIFE and FILM", "OpticalFlowLoader": "RAFT"}
_AUDIO_MODULE = re.compile(r"audio|\.ace\.")


def wrap() -> None:
    """For when ComfyUI has loaded its own nodes, as it has before any pack."""
    if not is_active():
        return
    with or_leave_alone("ComfyUI's VAE"):
        import comfy.sd

        wrap_method(comfy.sd.VAE, "__init__", _load_vae)
    with or_leave_alone("ComfyUI's list of nodes"):
        import nodes

        for name, what in _NODES.items():
            if name not in nodes.NODE_CLASS_MAPPINGS:
                warn_once(f"this ComfyUI has no {name}, and so no {what} of its own to speed up")
                continue
            with or_leave_alone(name):
                node = nodes.NODE_CLASS_MAPPINGS[name]
                wrap_method(node, "execute", functools.partial(_load_network, name))


def _load_vae(original: Any, vae: Any, /, *args: Any, **kwargs: Any) -> None:
    original(vae, *args, **kwargs)
    with or_leave_alone("ComfyUI's VAE"):
        model = vae.first_stage_model
        if model is None:  # the file holds no VAE
            return
        if any("Snake" in type(part).__name__ for part in model.modules()):
            models.speed_up("VAE", model)
        elif _AUDIO_MODULE.search(type(model).__module__):
            models.tell("VAE", model, "not patched, as it has no Snake activation")


def _resident(manager: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Dynamic VRAM fetches weights inside each layer's `forward`, which a fused network bypasses.

    So these small networks get the manager that ComfyUI gives RAFT, which moves a model whole.
    """
    from comfy import model_patcher

    return (model_patcher.ModelPatcher if models.is_patched(model) else manager)(
        model, *args, **kwargs
    )


def _tell_of_offloading(name: str, patcher: Any, *_: object) -> None:
    if getattr(patcher.model, "model_lowvram", False):
        warn_once(
            f"{name}, {type(patcher.model).__name__}: layers whose weights ComfyUI has offloaded "
            "run their own code, and so does a RIFE that has any"
        )


def _load_network(name: str, original: Any, /, *args: Any, **kwargs: Any) -> Any:
    with contextlib.ExitStack() as stack:
        caught = stack.enter_context(models.catching(name))
        with or_leave_alone("ComfyUI's memory manager"):
            from comfy import model_patcher

            stack.enter_context(replaced(model_patcher, "CoreModelPatcher", _resident))
        output = original(*args, **kwargs)
    if not caught:
        warn_once(f"left {name} alone, as it no longer calls eval() on its model")
    elif any(map(models.is_patched, caught)):
        with or_leave_alone("ComfyUI's memory manager"):
            from comfy.patcher_extension import CallbacksMP

            on_load = functools.partial(_tell_of_offloading, name)
            output.args[0].add_callback(CallbacksMP.ON_LOAD, on_load)
    return output
