"""Models that are patched in parts: their warp, and their convolutions' endings."""

import copy
import functools
import pickle
import threading

import pytest
import torch
from torch import nn

import avkern
import small_interpolators as small
from small_models import assert_near, gradients, graph_nodes


def pictures(device="cpu"):
    return torch.randn(2, 3, 13, 22, generator=torch.Generator().manual_seed(0)).to(device)


def samples_a_grid(model):
    return any("GridSampler" in node for node in graph_nodes(model(pictures().requires_grad_())))


@pytest.fixture(autouse=True)
def without_tf32():
    torch.manual_seed(0)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


@pytest.mark.parametrize("function", [small.warp, small.warp_to_black])
def test_a_warp_is_replaced_with_its_gradients(function, device):
    original = small.follower(function)
    model = copy.deepcopy(original)
    assert avkern.patch(model).patched == {"": "warp"}
    assert samples_a_grid(original) and not samples_a_grid(model)
    x = pictures(device).double()
    for ours, theirs in zip(*(gradients(m.to(x), x) for m in (model, original)), strict=True):
        assert_near(ours, theirs, 1e-10)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (small.warp_by_corners, "another function"),
        (small.warp_without_slope, "gradients are not"),
        (small.warp_within_reach, "calls clamp"),
    ],
)
def test_another_warp_is_left_alone(function, reason):
    model = small.follower(function)
    report = avkern.patch(model)
    assert not report.patched and reason in report.skipped[""]
    assert samples_a_grid(model)


def test_only_the_patched_model_sees_our_warp():
    model, sibling, original, seen = small.Follower(), small.Follower(), small.warp, []

    def look_from_inside(*_):
        thread = threading.Thread(target=lambda: seen.append(samples_a_grid(sibling)))
        thread.start()
        thread.join()
        seen.extend([samples_a_grid(sibling), small.warp is original])

    avkern.patch(model)
    model.flow.register_forward_hook(look_from_inside)
    assert not samples_a_grid(model)
    assert seen == [True] * 3


def test_a_warp_that_is_exchanged_later_takes_effect(monkeypatch):
    model = small.Follower()
    avkern.patch(model)
    monkeypatch.setattr(small, "warp", lambda x, flow: -x)
    assert torch.equal(model(pictures()), -pictures())


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_copies_keep_our_warp_until_they_are_unpatched(duplicate):
    model = small.Follower()
    report = avkern.patch(model)
    twin = duplicate(model)
    report.undo()
    assert samples_a_grid(model) and not samples_a_grid(twin)
    avkern.unpatch(twin)
    assert type(twin) is small.Follower and torch.equal(twin(pictures()), model(pictures()))


def test_a_patched_warp_compiles_and_takes_autocast(device):
    original, x = small.Follower().to(device), pictures(device)
    model = copy.deepcopy(original)
    avkern.patch(model)
    assert_near(torch.compile(model, backend="aot_eager", fullgraph=True)(x), original(x))
    with torch.autocast(device, torch.bfloat16):
        assert model(x).dtype == original(x).dtype


def chain():
    return nn.Sequential(
        *(nn.Conv2d(3, 8, 3, padding=1, padding_mode="replicate"), nn.PReLU(8), nn.AvgPool2d(2)),
        nn.Sequential(nn.ConvTranspose2d(8, 5, 4, 2, 1), nn.LeakyReLU(0.1, inplace=True)),
        *(nn.Conv2d(5, 4, 1, bias=False), nn.PReLU(), nn.Conv2d(4, 4, 2), nn.ReLU()),
    )


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_convolutions_end_in_one_pass_on_a_gpu(device, layout, library_calls):
    original, x = chain().to(device), pictures(device).contiguous(memory_format=layout)
    model = copy.deepcopy(original)
    assert avkern.patch(model).patched == {"": "conv_epilogue"}
    library_calls.clear()
    with torch.no_grad():
        ours, theirs = model(x), original(x)
        assert len(library_calls) == (4 if device == "cuda" else 0)
        with torch.autocast(device, torch.bfloat16):
            assert_near(model(x), original(x), 0.03)
    assert_near(ours, theirs)
    assert ours.stride() == theirs.stride()
    for ours, theirs in zip(gradients(model, x), gradients(original, x), strict=True):
        assert_near(ours, theirs)


class Skipping(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.activation = nn.Conv2d(3, 3, 1), nn.ReLU()

    def forward(self, x):
        return self.activation(self.conv(x) + x)


def test_a_pair_that_does_more_is_left_alone():
    report = avkern.patch(Skipping())
    assert not report.patched and "another function" in report.skipped[""]


def test_a_chain_that_is_built_again_is_spared_the_trial(device, library_calls):
    avkern.patch(chain())
    library_calls.clear()
    original, x = chain().to(device), pictures(device)
    model = copy.deepcopy(original)
    assert avkern.patch(model).patched == {"": "conv_epilogue"}
    assert not library_calls
    with torch.no_grad():
        assert_near(model(x), original(x))


class Then(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize(
    "last",
    [nn.LeakyReLU, lambda gain: Then(functools.partial(torch.mul, other=gain))],
    ids=["in a number", "inside an object"],
)
def test_a_chain_with_another_setting_has_a_trial_of_its_own(last, library_calls):
    for setting in 0.125, 0.375:
        library_calls.clear()
        assert avkern.patch(nn.Sequential(nn.Conv2d(3, 7, 1), nn.ReLU(), last(setting))).patched
        assert library_calls
