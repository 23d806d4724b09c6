"""A node pack for tests: it makes nodes run again, and keeps their results to the last bit."""

import collections
import sys
import time
from pathlib import Path

import folder_paths
import torch

calls, clock = collections.Counter(), {}


def _count_calls():
    """Counts the calls of avkern's ops that pass through Python, if avkern is in use."""
    if "avkern" in sys.modules and not hasattr(sys.modules["avkern"]._native.run, "counts"):
        from avkern import _native
        from avkern._table import OPS

        names, run = {op.index: name for name, op in OPS.items()}, _native.run

        def counted(context, op, *rest):
            calls[names[op]] += 1
            run(context, op, *rest)

        counted.counts = True
        _native.run = counted


class Again:
    """Passes a value on. ComfyUI caches nothing after it if `turn` is new."""

    FUNCTION, RETURN_TYPES, CATEGORY = "run", ("*",), "tests"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"value": ("*",), "turn": ("INT",)}, "optional": {"after": ("*",)}}

    def run(self, value, turn, after=None):
        torch.manual_seed(0)  # for encoders that sample
        _count_calls()
        calls.clear()
        clock["again"] = time.perf_counter()
        return (value,)


class Squeeze:
    """Loads a model with little memory to spare, so that ComfyUI offloads most of its weights."""

    FUNCTION, RETURN_TYPES, CATEGORY = "run", ("*",), "tests"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"value": ("*",)}}

    def run(self, value):
        from comfy import model_management

        model_management.load_models_gpu([value])
        value.load(value.load_device, lowvram_model_memory=value.model_size() // 4)
        # On the CPU, ComfyUI would load it whole again before each use.
        value.partially_load = lambda *_, **__: 0
        return (value,)


class Keep:
    """Saves images, audio or a latent as result.npy, and reports what followed `Again`."""

    FUNCTION, RETURN_TYPES, CATEGORY, OUTPUT_NODE = "run", (), "tests", True

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"value": ("*",)}}

    def run(self, value):
        import numpy

        if not isinstance(value, torch.Tensor):
            value = value["waveform" if "waveform" in value else "samples"]
        value = value.cpu()
        seconds = time.perf_counter() - clock["again"]
        numpy.save(Path(folder_paths.get_output_directory(), "result.npy"), value.float())
        return {"ui": {"calls": [dict(calls)], "seconds": [seconds]}}


class Flow:
    """RAFT's flow between the first two images, as ComfyUI's noise-warping node computes it."""

    FUNCTION, RETURN_TYPES, CATEGORY = "run", ("*",), "tests"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"model": ("OPTICAL_FLOW",), "images": ("IMAGE",)}}

    def run(self, model, images):
        from comfy import model_management
        from comfy_extras.void_noise_warp import RaftOpticalFlow

        model_management.load_model_gpu(model)
        return (RaftOpticalFlow(model.model)(*images[:2].movedim(-1, 1)),)


NODE_CLASS_MAPPINGS = {node.__name__: node for node in (Again, Squeeze, Keep, Flow)}
