"""The Balancer of icefall's Zipformer and of ZipVoice.

Its forward holds the schedules, the random gate and the conversion of its limits, and ends in
`BalancerFunction`, an identity that records those limits for its backward. That forward is left to
run. A hook then exchanges the autograd node for avkern's, with the limits that the node recorded,
so the class and its random stream stay as they were. What is on trial is the node's function.
"""

from __future__ import annotations

import functools
import inspect
from typing import Any

import torch
from torch import nn

import avkern

from ._family import Skip
from ._serving import is_transformed, serves
from ._snapshot import has_global_hooks
from ._trial import agree, no_draws, trial

_SETTINGS = ("channel_dim", "min_positive", "max_positive", "min_abs", "max_abs")

# Channels that cross each limit, two, and none.
_MEANS = (-1.0, 1.0, 0.0, 0.0, 5.0, 0.0)
_SPREADS = (0.5, 0.5, 0.1, 6.0, 1.0, 1.0)
# The size of x, the size of its gradient, grad_scale, and x's shape, with -1 for the channels.
_ROUNDS = (
    (1, 1, 0.25, (64, -1)),
    (1, 1, 0.25, (64, -1)),
    (1e4, 1e-6, 0.04, (4, -1, 16)),
    (1e-4, 1e6, 4.0, (-1, 8, 8)),
)


class _Balancers:
    takes_parts = False

    def describe(self, module: nn.Module) -> str:
        return "balance"

    def resembles(self, module: nn.Module) -> bool:
        return all(hasattr(module, name) for name in _SETTINGS)

    def apply(self, module: nn.Module) -> None:
        if self.is_patched(module):
            raise Skip("it is already patched")
        if isinstance(module, torch.jit.ScriptModule):
            raise Skip("it is compiled with TorchScript")
        function = _balancer_function(module)
        fault = _fault(function, function.forward, function.backward)
        if fault:
            raise Skip(fault)
        module.register_forward_hook(_exchange_node, prepend=True)

    def is_patched(self, module: nn.Module) -> bool:
        return _exchange_node in module._forward_hooks.values()

    def restore(self, module: nn.Module) -> None:
        for key, hook in list(module._forward_hooks.items()):
            if hook is _exchange_node:
                del module._forward_hooks[key]


FAMILY = _Balancers()


def _balancer_function(module: nn.Module) -> Any:
    """The `BalancerFunction` that the forward of the module's class, or of a base, names."""
    for base in type(module).__mro__:
        forward: Any = vars(base).get("forward")
        if inspect.isfunction(forward):
            forward = inspect.unwrap(forward)
            if (
                "BalancerFunction" in forward.__code__.co_names
                and "BalancerFunction" in forward.__globals__
            ):
                function = forward.__globals__["BalancerFunction"]
                if function.__module__.startswith("avkern."):
                    raise Skip("it already uses avkern's BalancerFunction")
                return function
    raise Skip(
        "it does not use BalancerFunction; the older ActivationBalancer follows another rule"
    )


@functools.cache
def _fault(function: Any, *methods: object) -> str | None:
    """Why the function fails the trial, or None. With other methods, it is tried again."""
    try:
        with trial() as generator, torch.enable_grad(), no_draws():
            for size, grad_size, grad_scale, shape in _ROUNDS:
                noise, grad = torch.randn(2, 64, len(_MEANS), generator=generator).float()
                x = size * (noise * noise.new_tensor(_SPREADS) + noise.new_tensor(_MEANS))
                channel_dim, rows = shape.index(-1), [n for n in shape if n > 0]
                x, grad = (t.view(*rows, -1).movedim(-1, channel_dim) for t in (x, grad))
                limits = (-0.6, 0.7, 0.5 * size, 3.0 * size, grad_scale, channel_dim)
                _compare(function, x.requires_grad_(), grad_size * grad, limits)
    except Skip as reason:
        return str(reason)
    return None


def _compare(function: Any, x: torch.Tensor, grad: torch.Tensor, limits: tuple[Any, ...]) -> None:
    y = function.apply(x, *limits)
    if _recorded_limits(x, y) != limits:
        raise Skip("its BalancerFunction does not record its limits as icefall's does")
    (theirs,) = torch.autograd.grad(y, x, grad.clone(), create_graph=True)
    ours = avkern.balancer_backward(x.detach(), grad, *limits)
    if not agree(y, x) or not agree(theirs, ours):
        raise Skip("a trial shows that its BalancerFunction computes another gradient than balance")
    if (
        theirs.requires_grad
        and torch.autograd.grad(theirs.sum(), x, materialize_grads=True)[0].any()
    ):
        raise Skip("its BalancerFunction has a second derivative that icefall's does not")


def _recorded_limits(x: torch.Tensor, y: torch.Tensor) -> Any:
    """The limits if `y = BalancerFunction.apply(x, *limits)`, and otherwise None."""
    node = y.grad_fn
    if node is None or type(node).__name__ != "BalancerFunctionBackward" or not x.requires_grad:
        return None
    edge = torch.autograd.graph.get_gradient_edge(x)
    return (
        getattr(node, "config", None)
        if node.next_functions[0] == (edge.node, edge.output_nr)
        else None
    )


def _exchanged(module: nn.Module, args: tuple[Any, ...], output: Any) -> Any:
    # A compiler has traced the module's own backward by now, and there is no node to exchange.
    if torch.compiler.is_compiling() or not args or not isinstance(output, torch.Tensor):
        return output
    x, node = args[0], output.grad_fn
    limits = _recorded_limits(x, output) if isinstance(x, torch.Tensor) else None
    if limits is None or is_transformed() or not serves(x):
        return output
    # Whatever has seen the output already may have kept it, or hooked it.
    is_first = next(iter(module._forward_hooks.values())) is _exchange_node
    if not is_first or has_global_hooks() or output._backward_hooks or output.retains_grad:
        return output
    function = node._forward_cls  # type: ignore[union-attr]
    if _fault(function, function.forward, function.backward):
        return output
    return avkern.balance(x, *limits)


def _exchange_node(module: Any, args: tuple[torch.Tensor], output: torch.Tensor) -> torch.Tensor:
    """Pickled models name this hook. TorchScript compiles it, and leaves out the branch."""
    if not torch.jit.is_scripting():  # type: ignore[attr-defined]
        output = _exchanged(module, args, output)
    return output
