"""Running an op on ordinary tensors, below autograd and the dispatcher.

An op's arguments are its inputs, its scalars, the list of outputs that are wanted (None where the
op has just one), and the device for host tensors (None for the current choice).
"""

import functools
import warnings
from collections.abc import Sequence
from typing import Any

import torch

from avkern import _devices, _native
from avkern._table import HOST, Inputs, Op, Output, Scalars

_native.torch_types.update({getattr(torch, name): number for name, number in _native.types})

# ROCm builds call their devices "cuda" too.
HAS_CUDA = torch.version.cuda is not None and torch.version.hip is None

# torch.cuda.current_stream takes microseconds to wrap this number in an object.
_current_stream = getattr(
    torch._C,
    "_cuda_getCurrentRawStream",
    lambda index: torch.cuda.current_stream(index).cuda_stream,
)


def _workspace(size: int, ordinal: int) -> torch.Tensor:
    return torch.empty(size, dtype=torch.uint8, device=ordinal)


def empty(op: Op, output: Output, inputs: Inputs, scalars: Scalars) -> torch.Tensor:
    like: torch.Tensor | None = inputs[output.like]
    if like is None:
        raise ValueError(f"{op.name}: {op.inputs[output.like].name} is missing")
    if output.sizes:
        return like.new_empty(op.shape_of(output, inputs, scalars))
    if output.keeps_order:
        return torch.empty_like(like)
    return torch.empty_like(like, memory_format=torch.contiguous_format)


def empty_outputs(
    op: Op, inputs: Inputs, scalars: Scalars, wanted: Sequence[bool] | None
) -> list[Any]:
    """A tensor for each output that is wanted, and None for each other."""
    if wanted is None:
        return [empty(op, op.outputs[0], inputs, scalars)]
    return [
        empty(op, output, inputs, scalars) if is_wanted else None
        for output, is_wanted in zip(op.outputs, wanted, strict=True)
    ]


@functools.cache
def _warn_once(kind: str) -> None:
    name = "ROCm" if kind == "cuda" else kind
    warnings.warn(
        f"avkern has no kernels for {name} tensors, so it copies them through host memory; "
        'avkern.use("opencl") may still compute them on the GPU',
        stacklevel=1,
    )


def _through_host(
    op: Op, inputs: Inputs, scalars: Scalars, wanted: Sequence[bool] | None, host_device: str | None
) -> list[Any]:
    _warn_once(inputs[0].device.type)
    on_host = tuple(x if x is None else x.cpu() for x in inputs)
    results = _on_host(op, on_host, scalars, wanted, host_device)
    outputs = empty_outputs(op, inputs, scalars, wanted)
    return [to if to is None else to.copy_(x) for to, x in zip(outputs, results, strict=True)]


def _on_host(
    op: Op, inputs: Inputs, scalars: Scalars, wanted: Sequence[bool] | None, host_device: str | None
) -> list[Any]:
    context = _devices.host_context(host_device)
    outputs = empty_outputs(op, inputs, scalars, wanted)
    threads = torch.get_num_threads()
    _native.run(context, op.index, (*inputs, *outputs), scalars, HOST, 0, threads, None)
    return outputs


def compute(
    op: Op, inputs: Inputs, scalars: Scalars, wanted: Sequence[bool] | None, host_device: str | None
) -> list[Any]:
    """The outputs, as `empty_outputs` lists them, for inputs that are all on one device."""
    first = inputs[0]
    if not (HAS_CUDA and first.is_cuda):
        route = _on_host if first.is_cpu else _through_host
        return route(op, inputs, scalars, wanted, host_device)
    ordinal = first.get_device()
    context, stream = _devices.context_at(ordinal), _current_stream(ordinal)
    outputs = empty_outputs(op, inputs, scalars, wanted)
    _native.run(context, op.index, (*inputs, *outputs), scalars, ordinal, stream, 0, _workspace)
    return outputs
