"""Each op, under each of PyTorch's ways to run it and each to differentiate or batch it.

The result is the definition's, or an error that names the cause. No term is ever dropped.
"""

import contextlib
import re

import pytest

torch = pytest.importorskip("torch")

from torch.autograd import forward_ad
from torch.utils.flop_counter import FlopCounterMode

from avkern._table import BACKWARDS
from ops.problem import assert_near
from problems import each_problem, each_trained_problem
from routes import Module, through_dispatcher

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


def weights(like):
    return (torch.arange(like.numel()) % 7 - 2).view(like.shape).to(like)


def backward(function, x):
    output = function(x := x.clone().requires_grad_())
    return torch.autograd.grad(output, x, weights(output))[0]


def forward_mode(function, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, weights(x)))).tangent


def batched_gradients(function, x):
    output = function(x := x.clone().requires_grad_())
    batch = torch.stack([weights(output), weights(output) ** 2])
    return torch.autograd.grad(output, x, batch, is_grads_batched=True)[0]


def second_derivative(function, x):
    loss = function(x := x.clone().requires_grad_()).square().sum()
    (first,) = torch.autograd.grad(loss, x, create_graph=True)
    return torch.autograd.grad(first.square().sum() + x.sum(), x)[0]


def func_grad(function, x):
    return torch.func.grad(lambda x: function(x).square().sum())(x)


def func_jvp(function, x):
    return torch.func.jvp(function, (x,), (weights(x),))[1]


def vmap(function, x):
    return torch.func.vmap(function, 1)(torch.stack([x, x * 0.5], 1))


FUNC = (func_grad, func_jvp, vmap)
TRANSFORMS = (backward, forward_mode, batched_gradients, second_derivative, *FUNC)


def eager(transform, function, x):
    return transform(function, x)


def compiled(transform, function, x):
    """torch.func goes inside the compiled function, as PyTorch asks, and autograd outside."""
    torch.compiler.reset()
    if transform in FUNC:
        whole = transform is not func_jvp
        return torch.compile(transform, backend="aot_eager", fullgraph=whole)(function, x)
    return transform(torch.compile(function, backend="aot_eager", fullgraph=True), x)


def exported(transform, function, x):
    if not hasattr(function, "program"):
        function.program = torch.export.export(Module(function), ([x],)).module()
    return transform(lambda x: function.program([x]), x)


def subclass(transform, function, x):
    return transform(through_dispatcher(function), x)


def dispatch_mode(transform, function, x):
    with FlopCounterMode(display=False):
        return transform(function, x)


def with_bypass(function, rest):
    """A second path from `x` to the result, so that a dropped term gives a wrong value."""
    return lambda x: function(x, *rest) + x.sin().mean()


def refusal(problem, transform, has_slope):
    """What the error must say, or None where there must be a value."""
    if transform is vmap or not has_slope:
        return None
    if transform in (forward_mode, func_jvp):
        return f"{problem.name} was given a tangent; avkern has no forward mode"
    if problem.name not in BACKWARDS:
        return f"{problem.name} (has no gradient|cannot be differentiated)"
    if transform is second_derivative:
        return f"{problem.name}_backward cannot be .* no second derivatives"
    return None


# What PyTorch itself refuses, whatever the function holds.
PYTORCHS_OWN = {
    (compiled, second_derivative): "double backward|create_graph",
    (compiled, forward_mode): "forward.mode",
}


@each_problem
@pytest.mark.parametrize("route", [eager, compiled, exported, subclass, dispatch_mode])
def test_the_right_value_or_an_error_that_names_the_cause(problem, device, route, subtests):
    x, *rest = problem.tensors(device, torch.float64, width=3)
    ours, formula = with_bypass(problem.function, rest), with_bypass(problem.formula, rest)
    has_slope = problem.formula(x.clone().requires_grad_(), *rest).requires_grad
    for transform in TRANSFORMS:
        with subtests.test(transform.__name__):
            required = refusal(problem, transform, has_slope)
            allowed = [cause for cause in (required, PYTORCHS_OWN.get((route, transform))) if cause]
            try:
                actual = route(transform, ours, x)
            except RuntimeError as error:
                if not any(re.search(cause, str(error)) for cause in allowed):
                    raise
            else:
                assert not required
                assert_near(actual, transform(formula, x))


@each_trained_problem
def test_a_tangent_on_any_input_or_on_the_gradient_raises(problem, device):
    tensors = problem.tensors(device, grad=True)
    output = problem.function(*tensors)
    raises = pytest.raises(NotImplementedError, match=f"{problem.name}.* no forward mode")
    with forward_ad.dual_level():
        problem.check(tensors)
        with raises:
            output.backward(forward_ad.make_dual(weights(output), weights(output)))
        for index, x in enumerate(tensors):
            duals = [*tensors[:index], forward_ad.make_dual(x, x), *tensors[index + 1 :]]
            for mode in (contextlib.nullcontext(), torch.no_grad()):
                with mode, raises:
                    problem.function(*duals)


@each_trained_problem
def test_transforms_of_transforms(problem, device):
    def per_item_gradients(function):
        gradient = torch.func.grad(lambda *x: function(*x).square().sum(), last)
        batch = torch.stack([tensors[0], tensors[0] * 0.5])
        return torch.func.vmap(gradient, (0, *[None] * len(tensors[1:])))(batch, *tensors[1:])

    def of_first(function):
        return lambda x: function(x, *tensors[1:])

    tensors, last = problem.tensors(device, torch.float64, batch=1, width=2), problem.trained - 1
    ours, formula, x = of_first(problem.function), of_first(problem.formula), tensors[0]
    assert_near(per_item_gradients(problem.function), per_item_gradients(problem.formula))
    assert_near(backward(lambda x: vmap(ours, x), x), backward(lambda x: vmap(formula, x), x))
    assert_near(torch.func.functionalize(ours)(x), formula(x))
    assert torch.func.vmap(ours)(x[None][:0]).shape == (0, *formula(x).shape)
    with pytest.raises(NotImplementedError, match="no second derivatives"):
        torch.func.grad(lambda x: func_grad(ours, x).sum())(x)
    with pytest.raises(NotImplementedError, match="no forward mode"):
        func_jvp(lambda x: func_grad(ours, x), x)


@each_trained_problem
@pytest.mark.parametrize("route", [eager, subclass])
def test_an_op_without_a_backward_says_so_when_a_gradient_is_asked(problem, route, monkeypatch):
    monkeypatch.delitem(BACKWARDS, problem.name)
    x, *rest = problem.tensors()
    with pytest.raises(NotImplementedError, match=f"^{problem.name} has no gradient"):
        route(backward, with_bypass(problem.function, rest), x)
