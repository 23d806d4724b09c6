"""Running an op on ordinary tensors, below autograd and the dispatcher.

A call is the op's inputs, its scalars, which outputs are wanted (None where the op has just one),
and the device for host tensors (None for the current choice). Its result is that one output, or a
list of those wanted.
"""

import functools
import warnings
from collections.abc import Sequence
from typing import Any

import torch

from avkern import _devices, _native
from avkern._table import HOST, Inputs, Op, Output, Scalars, memory_order


class _Ordinals(dict[torch.device, int | None]):
    """Each device's CUDA ordinal, or HOST, or None where the library cannot read its memory."""

    def __missing__(self, device: torch.device) -> int | None:
        ordinal = None
        if device.type == "cpu":
            ordinal = HOST
        elif device.type == "cuda" and not torch.version.hip:  # ROCm's are "cuda" too
            ordinal = device.index
        return self.setdefault(device, ordinal)


ORDINALS = _Ordinals()

_native.bind_torch(
    torch.Tensor,
    torch.nn.Parameter,
    {getattr(torch, name): number for name, number in _native.types},
    ORDINALS,
    (
        torch._C._len_torch_dispatch_stack,
        torch._C._is_torch_function_mode_enabled,
        torch._C._are_functorch_transforms_active,
        getattr(torch._C, "_get_tracing_state", bool),  # of torch.jit.trace, where that remains
    ),
    torch._C._has_storage,
    getattr(torch.Tensor, "__dlpack_c_exchange_api__", None),
)

# torch.cuda.current_stream takes microseconds to wrap this number in an object.
_current_stream = getattr(
    torch._C,
    "_cuda_getCurrentRawStream",
    lambda index: torch.cuda.current_stream(index).cuda_stream,
)


def _workspace(size: int, ordinal: int) -> torch.Tensor:
    return torch.empty(size, dtype=torch.uint8, device=ordinal)


# What Inductor's code allocates with: half the time of torch.empty, but on the current device only.
_empty_strided: Any = getattr(torch._C._dynamo.guards, "_empty_strided_cuda", None)
if _empty_strided and hasattr(torch._C, "_cuda_getDevice"):
    _native.bind_direct(
        torch.is_grad_enabled,
        torch._C._cuda_getDevice,
        _current_stream,
        _devices.context_at,
        _empty_strided,
        torch.empty_like,
        lambda size, _: _empty_strided((size,), (1,), torch.uint8),
    )


def _empty(op: Op, output: Output, inputs: Inputs, scalars: Scalars) -> torch.Tensor:
    like: torch.Tensor | None = inputs[output.like]
    if like is None:
        raise ValueError(f"{op.name}: {op.inputs[output.like].name} is missing")
    keeps_order = op.keeps_order(output, scalars)
    if output.sizes:
        shape = op.shape_of(output, inputs, scalars)
        if not keeps_order or len(shape) != like.ndim:
            return like.new_empty(shape)
        order = memory_order(like.shape, like.stride())
        return torch.empty_permuted(shape, order, dtype=like.dtype, device=like.device)
    if keeps_order:
        return torch.empty_like(like)
    return torch.empty_like(like, memory_format=torch.contiguous_format)


def allocate(
    op: Op, inputs: Inputs, scalars: Scalars, wanted: Sequence[bool] | None
) -> tuple[Any, Inputs]:
    """The call's result, uninitialised, and its outputs with None for each that is not wanted."""
    if wanted is None:
        result = _empty(op, op.outputs[0], inputs, scalars)
        return result, (result,)
    outputs = tuple(
        _empty(op, output, inputs, scalars) if is_wanted else None
        for output, is_wanted in zip(op.outputs, wanted, strict=True)
    )
    return [x for x in outputs if x is not None], outputs


def compute(
    op: Op,
    inputs: Inputs,
    scalars: Scalars,
    wanted: Sequence[bool] | None,
    host_device: str | None,
    ordinal: int,
) -> Any:
    """Runs a call whose inputs are all at `ordinal`."""
    result, outputs = allocate(op, inputs, scalars, wanted)
    _native.run(_context(ordinal, host_device), op.index, inputs + outputs, scalars, *_how(ordinal))
    return result


def _context(ordinal: int, host_device: str | None) -> object:
    return (
        _devices.open_for_host(host_device)[0] if ordinal == HOST else _devices.context_at(ordinal)
    )


def _how(ordinal: int) -> tuple[int, int, int, Any]:
    if ordinal == HOST:
        return HOST, 0, torch.get_num_threads(), None
    return ordinal, _current_stream(ordinal), 0, _workspace


class Launcher:
    """Runs ops into outputs that the caller gives, on the stream that was current at its making."""

    def __init__(self, ordinal: int) -> None:
        self._context, self._how = _context(ordinal, None), _how(ordinal)

    def __call__(self, op: Op, operands: Inputs, *scalars: Any) -> None:
        _native.run(self._context, op.index, operands, (*scalars, 0), *self._how)


@functools.cache
def _warn_once(kind: str) -> None:
    name = "ROCm" if kind == "cuda" else kind
    warnings.warn(
        f"avkern cannot read {name} tensors, so it copies them through host memory; "
        'avkern.use("opencl") may still compute them on the GPU',
        stacklevel=1,
    )


def through_host(
    op: Op, inputs: Inputs, scalars: Scalars, wanted: Sequence[bool] | None, host_device: str | None
) -> Any:
    """Runs a call whose inputs are all on a device that has no ordinal."""
    _warn_once(inputs[0].device.type)
    on_host = tuple(x if x is None else x.cpu() for x in inputs)
    computed = compute(op, on_host, scalars, wanted, host_device, HOST)
    result, _ = allocate(op, inputs, scalars, wanted)
    if wanted is None:
        return result.copy_(computed)
    return [to.copy_(x) for to, x in zip(result, computed, strict=True)]
