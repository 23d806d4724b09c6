"""Replaying a function of tensors as a CUDA graph."""

from __future__ import annotations

import collections
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import torch

Inputs = Sequence[torch.Tensor | None]

_MOST_GRAPHS = 2  # each keeps the memory of one call


class _Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: Inputs
    output: torch.Tensor


def _capture(function: Callable[..., torch.Tensor], inputs: Inputs) -> _Captured:
    current, side = torch.cuda.current_stream(), torch.cuda.Stream()
    with torch.inference_mode(False), torch.no_grad():
        kept = [None if x is None else x.clone() for x in inputs]
        side.wait_stream(current)
        with torch.cuda.stream(side):
            function(*kept)  # so that cuDNN has chosen its kernels, and ours are loaded
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
            return _Captured(graph, kept, function(*kept))


class Graphs:
    """The graphs of the last few kinds of call. Weights count as inputs, so none can go stale."""

    def __init__(self) -> None:
        self._captured: collections.OrderedDict[Hashable, _Captured] = collections.OrderedDict()
        self._lock = threading.Lock()

    def call(
        self, function: Callable[..., torch.Tensor], inputs: Inputs, settings: Hashable
    ) -> torch.Tensor:
        """`function(*inputs)`, in a fresh tensor. `settings` is all else that it depends on."""
        first = inputs[0]
        if first is None or not first.is_cuda:
            return function(*inputs)
        with torch.cuda.device(first.device), self._lock:
            if torch.cuda.is_current_stream_capturing():
                return function(*inputs)
            cudnn = torch.backends.cudnn
            key = (
                *(settings, first.device, torch.cuda.current_stream().cuda_stream),
                *(cudnn.enabled, cudnn.deterministic, _convolution_precision()),
                *(None if x is None else (x.shape, x.dtype) for x in inputs),
            )
            if key not in self._captured:
                if len(self._captured) == _MOST_GRAPHS:
                    torch.cuda.synchronize()
                    self._captured.popitem(last=False)
                self._captured[key] = _capture(function, inputs)
            self._captured.move_to_end(key)
            graph, kept, output = self._captured[key]
            for to, x in zip(kept, inputs, strict=True):
                if to is not None and x is not None:
                    to.copy_(x)
            graph.replay()
            return output.clone()


def _convolution_precision() -> object:
    """PyTorch 2.9 has a second switch for TF32, after whose use the first cannot be read."""
    cudnn = torch.backends.cudnn
    return cudnn.conv.fp32_precision if hasattr(cudnn, "conv") else cudnn.allow_tf32
