"""What `avkern.patch` promises for every kind of module: the report, undoing, and copies."""

import copy
import io
import pickle
import random

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import avkern
import small_models
from small_models import AliasFree, Snake, assert_near, gradients


@pytest.fixture
def model():
    torch.manual_seed(0)
    return nn.Sequential(small_models.vocoder(), small_models.Balancer(1))


@pytest.fixture
def x():
    return torch.randn(3, 2, 40, generator=torch.Generator().manual_seed(1))


def runs_on_avkern(model, x):
    """Whether the sine and the Balancer's own node have left the graph; both must, or neither."""
    nodes = small_models.graph_nodes(model(x))
    assert ("SinBackward0" in nodes) == ("BalancerFunctionBackward" in nodes)
    return "SinBackward0" not in nodes


def saved_and_loaded(model):
    file = io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    return torch.load(file, weights_only=False)


def test_report_names_what_was_patched_and_skipped(model):
    model.append(Snake(1, eps=0.5))
    report = avkern.patch(model)
    assert report.patched == {"0.1": "alias_free_snake", "0.3": "alias_free_snake", "1": "balance"}
    assert report.skipped == {"2": "a trial shows that it computes another function than snake"}
    assert str(report).splitlines() == [
        "avkern patched 3 modules and skipped 1",
        "  patched 0.1 and 1 more: alias_free_snake",
        "  patched 1: balance",
        "  skipped 2: a trial shows that it computes another function than snake",
    ]


def test_other_models_are_left_alone():
    model = nn.Sequential(
        nn.TransformerEncoderLayer(8, 2, 16), nn.PReLU(), nn.BatchNorm1d(8), nn.Linear(8, 1)
    )
    assert str(avkern.patch(model)) == "avkern patched 0 modules and skipped 0"


@pytest.mark.parametrize("function", [avkern.patch, avkern.unpatch])
def test_only_modules_are_accepted(function):
    with pytest.raises(TypeError, match=r"model must be a torch\.nn\.Module, not dict"):
        function({})


def test_tensors_modules_and_random_streams_are_untouched(model):
    state, values = model.state_dict(keep_vars=True), copy.deepcopy(model.state_dict())
    modules, text = list(model.modules()), str(model)
    streams = torch.get_rng_state(), random.getstate()
    avkern.patch(model)
    assert list(model.state_dict()) == list(state)
    for key, tensor in model.state_dict(keep_vars=True).items():
        assert tensor is state[key]
        assert torch.equal(tensor, values[key])
    assert list(model.modules()) == modules
    assert all(module.training for module in modules)
    assert str(model) == text
    assert isinstance(model[0][1], AliasFree)
    assert torch.equal(torch.get_rng_state(), streams[0])
    assert random.getstate() == streams[1]


def test_undo_restores_classes_attributes_and_bits(model, x):
    def description():
        return [
            (type(module), set(vars(module)), len(module._forward_hooks))
            for module in model.modules()
        ]

    before, expected = description(), gradients(model, x)
    report = avkern.patch(model)
    assert runs_on_avkern(model, x)
    report.undo()
    assert description() == before
    assert all(map(torch.equal, gradients(model, x), expected))


def test_a_report_undoes_its_own_call_once(model, x):
    first, second = avkern.patch(model), avkern.patch(model)
    assert not second.patched
    assert second.skipped == dict.fromkeys(first.patched, "it is already patched")
    second.undo()
    assert runs_on_avkern(model, x)
    first.undo()
    assert not runs_on_avkern(model, x)
    third = avkern.patch(model)
    first.undo()
    assert runs_on_avkern(model, x)
    avkern.unpatch(model)
    third.undo()
    assert not runs_on_avkern(model, x)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, saved_and_loaded])
def test_copies_are_patched_and_independent(model, x, duplicate):
    expected = model(x)
    report = avkern.patch(model)
    twin = duplicate(model)
    report.undo()
    for parameter in model.parameters():
        parameter.detach().zero_()
    assert runs_on_avkern(twin, x)
    assert_near(twin(x), expected)
    avkern.unpatch(twin)
    assert not runs_on_avkern(twin, x)
    assert torch.equal(twin(x), expected)


def test_a_shared_module_is_patched_once():
    shared = AliasFree(Snake(2))
    report = avkern.patch(nn.Sequential(nn.Sequential(shared, nn.Conv1d(2, 2, 1)), shared))
    assert (report.patched, report.skipped) == ({"0.0": "alias_free_snake"}, {})


@pytest.mark.parametrize(
    "mode",
    [
        torch.no_grad,
        torch.inference_mode,
        lambda: torch.autocast("cpu"),
        lambda: torch.device("meta"),
    ],
    ids=["no_grad", "inference_mode", "autocast", "meta"],
)
def test_the_callers_modes_do_not_reach_the_trials(model, mode):
    with mode():
        assert len(avkern.patch(model).patched) == 3


def test_a_model_may_be_patched_before_it_has_weights(model, x):
    empty = copy.deepcopy(model).to("meta", torch.bfloat16)
    assert len(avkern.patch(empty).patched) == 3
    empty.load_state_dict(model.state_dict(), assign=True)
    assert runs_on_avkern(empty, x)
    assert_near(empty(x), model(x))


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(model, x, reentrant):
    twin = copy.deepcopy(model)
    avkern.patch(twin)
    model(x).square().sum().backward()
    checkpoint(twin, x.requires_grad_(), use_reentrant=reentrant).square().sum().backward()
    for ours, theirs in zip(twin.parameters(), model.parameters(), strict=True):
        assert_near(ours.grad, theirs.grad)


def test_saved_models_name_only_what_every_release_keeps(model):
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    avkern.patch(model)
    loaded = Recorder(io.BytesIO(pickle.dumps(model))).load()
    assert {name for name in named if name.startswith("avkern")} == {
        "avkern.patching._balancer._exchange_node",
        "avkern.patching._replace._new",
    }
    assert set(avkern.patch(loaded).skipped.values()) == {"it is already patched"}
