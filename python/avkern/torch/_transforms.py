"""The operators under autograd, torch.func and batched gradients.

These rules are kernels of the operators, so they hold for an exported program too.
`torch.library.register_autograd` would drop tangents silently, and torch.func cannot use it.
"""

import functools
from typing import Any

import torch
from torch._C._functorch import TransformType
from torch._functorch.pyfunctorch import retrieve_current_functorch_interpreter
from torch._subclasses.functional_tensor import FunctorchFunctionalizeAPI

from avkern._table import OPS, Inputs, Op
from avkern.torch import _operators
from avkern.torch._calls import Differentiable, needs_autograd, save
from avkern.torch._operators import joined, operator_of, split

_BATCHING_LEVELS = range(1, 64)  # all that autograd's own vmap has


def _below_autograd(op: Op, arguments: Inputs) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return operator_of(op)(*arguments)


def _stacked(results: list[Any]) -> Any:
    if isinstance(results[0], torch.Tensor):
        return torch.stack(results)
    return [torch.stack(items) for items in zip(*results, strict=True)]


class _Operator(Differentiable):
    """Takes the op's inputs, and then a pair: the op, and the rest of what `split` gives."""

    @staticmethod
    def forward(*arguments: Any) -> Any:
        op, rest = arguments[-1]
        result = _below_autograd(op, joined(op, arguments[:-1], *rest))
        return tuple(result) if op.has_optional_outputs else result

    @staticmethod
    def setup_context(ctx: Any, inputs: Inputs, output: Any) -> None:
        op, (scalars, _, host_device) = inputs[-1]
        save(op, ctx, inputs[:-1], scalars, host_device)

    @staticmethod
    def vmap(info: Any, in_dims: Any, *arguments: Any) -> Any:
        """One call for each item. With none, a call on zeros gives the results their shapes."""
        op, rest = arguments[-1]

        def item(index: int) -> Any:
            inputs = [
                x if d is None else x.select(d, index) if info.batch_size else x.sum(d)
                for x, d in zip(arguments[:-1], in_dims[:-1], strict=True)
            ]
            return operator_of(op)(*joined(op, tuple(inputs), *rest))

        result = _stacked([item(index) for index in range(max(info.batch_size, 1))])
        if op.has_optional_outputs:
            return tuple(x[: info.batch_size] for x in result), 0
        return result[: info.batch_size], 0


def _apply(op: Op, arguments: Inputs) -> Any:
    call = split(op, arguments)
    result = _Operator.apply(*call[0], (op, call[1:]))
    return list(result) if op.has_optional_outputs else result


def _autograd(op: Op, *arguments: Any) -> Any:
    if needs_autograd(split(op, arguments)[0]):
        return _apply(op, arguments)
    return _below_autograd(op, arguments)


def _func(op: Op, *arguments: Any) -> Any:
    interpreter: Any = retrieve_current_functorch_interpreter()
    if interpreter.key() != TransformType.Functionalize:
        return _apply(op, arguments)
    level = FunctorchFunctionalizeAPI(interpreter)
    unwrapped = level.unwrap_tensors(arguments)
    with level.redispatch_to_next():
        return level.wrap_tensors(operator_of(op)(*unwrapped))


def _batched(op: Op, *arguments: Any) -> Any:
    """For `is_grads_batched`, whose tensors do not tell their level. One call for each item."""
    call = split(op, arguments)
    inputs, rest = call[0], call[1:]
    for level in reversed(_BATCHING_LEVELS):
        # A tensor that lacks the level gets a batch of the size given here.
        batches = [() if x is None else torch._remove_batch_dim(x, level, 0, 0) for x in inputs]
        if count := max(map(len, batches)):
            break
    else:
        raise ValueError(f"{op.name}: the batch of gradients is empty")
    pairs = list(zip(inputs, batches, strict=True))
    items = ([batch[i] if len(batch) else x for x, batch in pairs] for i in range(count))
    result = _stacked([operator_of(op)(*joined(op, tuple(item), *rest)) for item in items])
    if op.has_optional_outputs:
        return [torch._add_batch_dim(x, 0, level) for x in result]
    return torch._add_batch_dim(result, 0, level)


_KERNELS = {"Autograd": _autograd, "FuncTorchDynamicLayerFrontMode": _func, "Batched": _batched}

for _op in OPS.values():
    for _key, _kernel in _KERNELS.items():
        _operators.library.impl(_op.name, functools.partial(_kernel, _op), _key)
