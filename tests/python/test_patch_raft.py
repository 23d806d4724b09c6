"""Correlation blocks: torchvision's module, plain classes built in `forward`, and `compat`'s."""

import copy
import pickle
import types

import pytest
import torch
from torch import nn

import avkern
import networks
from avkern import compat
from ops import definitions
from small_models import assert_near, gradients, graph_nodes


@pytest.fixture(autouse=True)
def without_tf32():
    torch.manual_seed(0)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def by_volume(one, two, levels, radius, coords):
    pyramid = [nn.functional.avg_pool2d(two, 2**level) for level in range(levels)]
    return definitions.correlation_lookup(one, pyramid, coords, radius).float()


class CorrBlock:
    def __init__(self, fmap1, fmap2, num_levels=4, radius=4):
        self.given = fmap1, fmap2, num_levels, radius

    def __call__(self, coords):
        return sampled(*self.given, coords)


def sampled(one, two, levels, radius, coords):
    volume = torch.einsum("nchw,ncyx->nhwyx", one, two).flatten(0, 2)[:, None] / one.shape[1] ** 0.5
    steps = torch.arange(-radius, radius + 1).to(coords)
    offsets = torch.stack(torch.meshgrid(steps, steps, indexing="ij"), 2)
    windows = []
    for level in range(levels):
        at = coords.movedim(1, 3).reshape(-1, 1, 1, 2) / 2**level + offsets
        grid = (2 * at + 1) / at.new_tensor(volume.shape[:1:-1]) - 1
        windows.append(nn.functional.grid_sample(volume, grid, align_corners=False))
        volume = nn.functional.avg_pool2d(volume, 2)
    return torch.cat(windows, 1).view(len(one), *one.shape[2:], -1).movedim(3, 1).float()


class BidirCorrBlock(CorrBlock):
    def __call__(self, coords0, coords1):
        one, two, *sizes = self.given
        return sampled(one, two, *sizes, coords0), sampled(two, one, *sizes, coords1)


class DilatedCorrBlock:
    def __init__(self, fmap1, fmap2, args):
        self.given = fmap1, fmap2, args.corr_levels, args.corr_radius

    def __call__(self, coords, dilation=None):
        return sampled(*self.given, coords if dilation is None else coords * dilation)


class TransposedCorrBlock(CorrBlock):
    def __call__(self, coords):
        return super().__call__(coords.flip(1))


class Matcher(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Conv2d(3, 10, 1)

    def parts(self, x):
        one, two, coords = self.features(x).split(4, 1)
        return one, two, 9 * coords + 5


class Plain(Matcher):
    def forward(self, x):
        one, two, coords = self.parts(x)
        return CorrBlock(one, two, radius=2, num_levels=2)(coords)


class Both(Matcher):
    def forward(self, x):
        one, two, coords = self.parts(x)
        return torch.cat(BidirCorrBlock(one, two, 2, 1)(coords, coords1=9 - coords), 1)


class Dilated(Matcher):
    dilation = 1

    def forward(self, x):
        one, two, coords = self.parts(x)
        block = DilatedCorrBlock(one, two, types.SimpleNamespace(corr_levels=3, corr_radius=1))
        return block(coords, dilation=torch.full_like(coords[:, :1], self.dilation))


class Peeking(Matcher):
    def forward(self, x):
        one, two, coords = self.parts(x)
        block = CorrBlock(one, two, 2, 1)
        return block(coords) * block.given[3] + block(coords)


class Transposed(Matcher):
    def forward(self, x):
        one, two, coords = self.parts(x)
        return TransposedCorrBlock(one, two, 2, 1)(coords)


def has_volume(y):
    return any("GridSampler" in node for node in graph_nodes(y))


def patched_pair(kind, device):
    original = kind().to(device)
    model = copy.deepcopy(original)
    assert avkern.patch(model).patched == {"": "correlation_lookup"}
    return model, original, torch.randn(2, 3, 10, 13, device=device)


@pytest.mark.parametrize("kind", [Plain, Both, Dilated, Peeking])
def test_a_class_that_forward_builds(kind, device):
    model, original, x = patched_pair(kind, device)
    assert has_volume(model(x)) == (kind is Peeking)
    for ours, theirs in zip(gradients(model, x), gradients(original, x), strict=True):
        assert_near(ours, theirs, 1e-4)


def test_a_dilation_gets_the_volume(device):
    model, original, x = patched_pair(Dilated, device)
    model.dilation = original.dilation = 2
    assert torch.equal(model(x), original(x))


def test_another_block_is_left_alone():
    report = avkern.patch(Transposed())
    assert not report.patched and "another function" in report.skipped[""]


@pytest.mark.parametrize("size", ["small", "large"])
def test_torchvisions_raft_with_its_gradients(size, device):
    pytest.importorskip("torchvision")
    original = networks.raft(size).model.to(device)
    model = copy.deepcopy(original)
    report = avkern.patch(model)
    assert report.patched["corr_block"] == "correlation_lookup"
    frames = [x.to(device) for x in networks.frames((128, 136))]
    flows = [m(*frames, num_flow_updates=3)[-1] for m in (model, original)]
    assert flows[1].abs().mean() > 1 and not has_volume(flows[0])
    assert_near(*flows, 1e-4)
    weights = [m.feature_encoder.conv.weight for m in (model, original)]
    slopes = [
        torch.autograd.grad(y.square().sum(), w)[0] for y, w in zip(flows, weights, strict=True)
    ]
    assert_near(*slopes, 1e-2)  # a ReLU near 0 may fall either way

    with torch.no_grad():
        loaded = pickle.loads(pickle.dumps(model))
        assert_near(loaded(*frames, num_flow_updates=3)[-1], flows[1], 1e-4)
        with pytest.raises(ValueError, match="too small"):
            model(*[x[..., :64] for x in frames])
        report.undo()
        assert torch.equal(model(*frames, 2)[-1], original(*frames, 2)[-1])


def test_torchvisions_block_compiles_whole(library_calls):
    block = pytest.importorskip("torchvision.models.optical_flow.raft").CorrBlock(num_levels=2)
    avkern.patch(block)
    one, two, coords = Matcher().parts(torch.randn(1, 3, 8, 9))

    def look_up(one, two, coords):
        block.build_pyramid(one, two)
        return block.index_pyramid(coords)

    compiled = torch.compile(look_up, backend="aot_eager", fullgraph=True)
    library_calls.clear()
    assert_near(compiled(one, two, coords), by_volume(one, two, 2, 4, coords))
    assert library_calls


def test_compats_blocks(device):
    one, two, coords = Matcher().to(device).parts(torch.randn(2, 3, 9, 17, device=device))
    assert_near(compat.CorrBlock(one, two)(coords), by_volume(one, two, 4, 4, coords))
    both = compat.BidirCorrBlock(one.half(), two.half(), num_levels=2, radius=1)(
        coords, -coords + 9
    )
    assert both[0].dtype == torch.float32
    assert_near(both[1], by_volume(two, one, 2, 1, 9 - coords), 3e-3)


def test_compats_sampler(device):
    one, two = torch.randn(2, 2, 5, 9, 12, device=device, requires_grad=True)
    ours = compat.SpatialCorrelationSampler(patch_size=(5, 5), dilation_patch=2)(one, two)
    theirs = 5 * definitions.correlation(one, two, 2, 2).unflatten(1, (5, 5))
    assert_near(ours, theirs)
    assert_near(*(torch.autograd.grad(y.square().sum(), two)[0] for y in (ours, theirs)))


@pytest.mark.parametrize(
    "setting",
    [{"kernel_size": 3}, {"stride": 2}, {"padding": 1}, {"patch_size": 4}, {"patch_size": (1, 9)}],
)
def test_the_sampler_refuses_other_settings_by_name(setting):
    with pytest.raises(NotImplementedError, match=f"{next(iter(setting))} is"):
        compat.SpatialCorrelationSampler(**setting)


def test_a_block_that_is_given_its_own_volume_keeps_it():
    block = pytest.importorskip("torchvision.models.optical_flow.raft").CorrBlock(num_levels=2)
    avkern.patch(block)
    usual = block._compute_corr_volume
    block._compute_corr_volume = lambda *features: 2 * usual(*features)
    one, two, coords = Matcher().parts(torch.randn(1, 3, 8, 9))
    block.build_pyramid(one, two)
    assert_near(block.index_pyramid(coords), 2 * by_volume(one, two, 2, 4, coords))
