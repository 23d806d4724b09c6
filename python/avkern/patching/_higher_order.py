"""Second and batched derivatives of a fast path, by running the original code in the backward."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ._serving import is_transformed


class _Fork(torch.autograd.Function):
    """Passes an ordinary gradient on to the fast path's node, and any other around it."""

    @staticmethod
    def forward(ctx: Any, original: Any, result: torch.Tensor, *inputs: torch.Tensor) -> Any:
        kind = result.device.type
        ctx.original = original
        ctx.autocast = kind, torch.get_autocast_dtype(kind), torch.is_autocast_enabled(kind)
        ctx.save_for_backward(*inputs)
        return result.detach()  # not a view, which could not be written in place

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        (grad,), needs = grads, ctx.needs_input_grad[2:]
        is_recorded = torch.is_grad_enabled()
        if not (
            is_recorded or is_transformed() or torch._C._functorch.is_legacy_batchedtensor(grad)
        ):
            return None, grad, *[None] * len(needs)
        with torch.enable_grad(), torch.autocast(*ctx.autocast):
            # Aliases, so that no path is counted that leads from one input to another.
            inputs = [x.view_as(x) for x in ctx.saved_tensors]
            result = ctx.original(*inputs)
        wanted = [x for x, is_needed in zip(inputs, needs, strict=True) if is_needed]
        slopes = iter(
            torch.autograd.grad(result, wanted, grad, create_graph=is_recorded, allow_unused=True)
        )
        return None, None, *[next(slopes) if is_needed else None for is_needed in needs]


def with_higher_orders(
    result: torch.Tensor, original: Callable[..., torch.Tensor], inputs: Sequence[torch.Tensor]
) -> Any:
    """`result`, which the fast path made of `inputs`, as differentiable as `original(*inputs)`."""
    return _Fork.apply(original, result, *inputs)
