"""A patched Balancer keeps its class, schedules and random gate; only its backward moves."""

import copy
import random

import pytest
import torch
from torch import nn

import avkern
import small_models
from avkern.compat import icefall
from small_models import Balancer, assert_near, encoder, gradients, graph_nodes


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_schedules_and_gate_follow_the_original(device):
    original = encoder(prob=0.5).to(device)
    patched = copy.deepcopy(original)
    assert avkern.patch(patched).patched == {"1": "balance", "4": "balance"}
    assert type(patched[1]) is Balancer
    gates = set()
    for step in range(12):
        x, results, streams = torch.randn(6, 7, 5, device=device), [], []
        for model in (patched, original):
            model[1].grad_scale.step = model[4].grad_scale.step = step
            random.seed(step)
            results.append(gradients(model, x))
            streams.append(random.getstate())
        assert streams[0] == streams[1]
        for ours, theirs in zip(*results, strict=True):
            assert_near(ours, theirs)
        assert "BalancerFunctionBackward" not in graph_nodes(results[0][0])
        gates.add(graph_nodes(results[1][0]).count("BalancerFunctionBackward"))
    assert gates == {0, 1, 2}


def test_without_gradients_the_input_passes_through():
    module, x = Balancer(), torch.randn(4, 3)
    avkern.patch(module)
    assert module(x) is x


def test_a_closed_gate_leaves_an_earlier_balancers_node_alone():
    model, x = nn.Sequential(Balancer(), Balancer(prob=0.0)), torch.randn(9, 3)
    expected = gradients(model, x)[1]
    avkern.patch(model[1])
    assert torch.equal(gradients(model, x)[1], expected)


class Doubling(Balancer):
    def forward(self, x):
        return super().forward(2 * x)


def test_a_subclass_that_balances_another_tensor_keeps_its_result():
    module, x = Doubling(), torch.randn(9, 3)
    expected = gradients(module, x)
    avkern.patch(module)
    assert all(map(torch.equal, gradients(module, x), expected))


def test_other_hooks_see_the_patched_output():
    module, seen = Balancer(), []
    module.register_forward_hook(lambda _module, _args, output: seen.append(output))
    avkern.patch(module)
    assert module(torch.randn(9, 3, requires_grad=True)) is seen[0]


def test_a_compiled_model_keeps_its_gradients():
    original, x = encoder(), torch.randn(6, 7, 5)
    patched = copy.deepcopy(original)
    avkern.patch(patched)
    compiled = torch.compile(patched, backend="aot_eager")
    for ours, theirs in zip(gradients(compiled, x), gradients(original, x), strict=True):
        assert_near(ours, theirs)


def test_another_gradient_rule_is_skipped(monkeypatch):
    monkeypatch.setattr(
        small_models.BalancerFunction, "backward", lambda _, grad: (grad, *[None] * 6)
    )
    assert "computes another gradient" in avkern.patch(Balancer()).skipped[""]


def test_a_function_that_records_no_limits_is_skipped(monkeypatch):
    monkeypatch.setattr(small_models.BalancerFunction, "forward", lambda _, x, *limits: x)
    assert "does not record its limits" in avkern.patch(Balancer()).skipped[""]


def test_a_balancer_that_imports_avkerns_function_is_skipped(monkeypatch):
    monkeypatch.setattr(small_models, "BalancerFunction", icefall.BalancerFunction)
    assert "already uses avkern" in avkern.patch(Balancer()).skipped[""]


def test_a_module_with_only_the_settings_is_skipped():
    module = nn.Identity()
    vars(module).update(
        channel_dim=-1, min_positive=0.1, max_positive=0.9, min_abs=0.2, max_abs=9.0
    )
    assert "does not use BalancerFunction" in avkern.patch(module).skipped[""]
