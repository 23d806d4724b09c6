"""The Balancer of icefall's Zipformer and of ZipVoice.

Its forward holds the schedules, the random gate and the conversion of its limits, and ends in
`BalancerFunction`, an identity that records those limits for its backward. That forward is left to
run. A hook then exchanges the autograd node for avkern's, with the limits that the node recorded,
so the class and its random stream stay as they were.
"""

from __future__ import annotations

import inspect
from typing import Any

import torch
from torch import nn

import avkern

from ._rule import Skip, agree, trial

FUNCTION = "balance"

_SETTINGS = ("channel_dim", "min_positive", "max_positive", "min_abs", "max_abs")

# min_mean, max_mean, min_rms, max_rms, grad_scale, channel_dim; and channels that cross each limit,
# two, and none.
_TRIAL_LIMITS = (-0.6, 0.7, 0.5, 3.0, 0.25, 1)
_TRIAL_MEANS = (-1.0, 1.0, 0.0, 0.0, 5.0, 0.0)
_TRIAL_SPREADS = (0.5, 0.5, 0.1, 6.0, 1.0, 1.0)


def resembles(module: nn.Module) -> bool:
    return all(hasattr(module, name) for name in _SETTINGS)


def apply(module: nn.Module) -> None:
    if isinstance(module, torch.jit.ScriptModule):
        raise Skip("it is compiled with TorchScript")
    function = _balancer_function(module)
    with trial() as random, torch.enable_grad():
        noise, grad = torch.randn(2, 64, len(_TRIAL_MEANS), generator=random, dtype=torch.float32)
        x = noise * noise.new_tensor(_TRIAL_SPREADS) + noise.new_tensor(_TRIAL_MEANS)
        x.requires_grad_()
        y = function.apply(x, *_TRIAL_LIMITS)
        if _recorded_limits(x, y) != _TRIAL_LIMITS:
            raise Skip("its BalancerFunction does not record its limits as icefall's does")
        (theirs,) = torch.autograd.grad(y, x, grad.clone())
        if not agree(y, x) or not agree(
            theirs, avkern.balancer_backward(x.detach(), grad, *_TRIAL_LIMITS)
        ):
            raise Skip(
                "a trial shows that its BalancerFunction computes another gradient than balance"
            )
    module.register_forward_hook(_exchange_node, prepend=True)


def is_patched(module: nn.Module) -> bool:
    return _exchange_node in module._forward_hooks.values()


def restore(module: nn.Module) -> None:
    for key, hook in list(module._forward_hooks.items()):
        if hook is _exchange_node:
            del module._forward_hooks[key]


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


def _exchange_node(module: nn.Module, args: tuple[Any, ...], output: Any) -> torch.Tensor | None:
    # A compiler has traced the module's own backward by now, and there is no node to exchange.
    if torch.compiler.is_compiling() or not args or not isinstance(output, torch.Tensor):
        return None
    limits = _recorded_limits(args[0], output)
    return None if limits is None else avkern.balance(args[0], *limits)
