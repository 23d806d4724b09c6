"""Whatever is done to a model after patching, it gives what the unpatched model would."""

import copy
import io

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.nn.utils import parametrize, prune

import avkern
from avkern import _devices
from avkern.compat import bigvgan
from avkern.patching import _serving
from small_models import AliasFree, Snake, assert_near, gradients, graph_nodes, vocoder


@pytest.fixture
def pair():
    """A patched model and its unpatched twin."""
    torch.manual_seed(0)
    original = vocoder()
    patched = copy.deepcopy(original)
    assert len(avkern.patch(patched).patched) == 2
    return patched, original


@pytest.fixture
def x():
    return torch.randn(2, 2, 30, generator=torch.Generator().manual_seed(1))


def is_fused(model, x):
    return "SinBackward0" not in graph_nodes(model(x))


class Doubled(nn.Module):
    def forward(self, x):
        return 2 * x


def with_own_forward(part):
    forward = part.forward
    part.forward = lambda x: forward(x) + 1


def fold_the_exponentials(model):
    for parameter in model[1].curve.parameters():
        parameter.data.exp_()
    model[1].curve.log = False


def exchange_the_snake(model):
    torch.manual_seed(1)
    model[1].curve = Snake(4, beta=False)


CHANGES = {
    "forward hook": lambda m: m[1].curve.register_forward_hook(lambda _m, _a, y: 2 * y),
    "pre-hook": lambda m: m[1].before.register_forward_pre_hook(lambda _m, a: (a[0] + 1,)),
    "backward hook": lambda m: m[1].curve.register_full_backward_hook(
        lambda _m, g, _o: (2 * g[0],)
    ),
    "replaced forward": lambda m: with_own_forward(m[1].after),
    "parametrization": lambda m: parametrize.register_parametrization(
        m[1].curve, "alpha", Doubled()
    ),
    "pruning": lambda m: prune.l1_unstructured(m[1].curve, "beta", 2),
    "setting": lambda m: setattr(m[1].curve, "eps", 0.5),
    "padding": lambda m: setattr(m[1].after, "padding", "constant"),
    "folded": fold_the_exponentials,
    "exchanged part": exchange_the_snake,
    "removed beta": lambda m: setattr(m[1].curve, "beta", None),
    "trained filter": lambda m: m[1].before.filter.requires_grad_(),
    "new weights": lambda m: m[1].curve.alpha.data.mul_(0.5),
    "float64": lambda m: m.double(),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_takes_effect(pair, x, change):
    for model in pair:
        model(x)
        change(model)
    x = x.to(pair[0][0].weight.dtype)
    for ours, theirs in zip(*(gradients(model, x) for model in pair), strict=True):
        assert_near(ours, theirs)


def test_the_fast_path_returns_when_a_hook_is_removed(pair, x):
    with pair[0][1].curve.register_forward_hook(lambda *_: None):
        assert not is_fused(pair[0], x)
        assert "hooks" in avkern.patch(pair[0]).skipped["1"]
    assert is_fused(pair[0], x)


def test_patching_again_takes_up_a_changed_module(pair, x):
    for model in pair:
        fold_the_exponentials(model)
    assert list(avkern.patch(pair[0]).patched) == ["1"]
    assert is_fused(pair[0], x)
    assert_near(pair[0](x), pair[1](x))


def test_global_hooks_see_every_part(pair, x):
    seen = []
    with nn.modules.module.register_module_forward_hook(lambda m, *_: seen.append(type(m))):
        pair[0](x)
    assert seen.count(Snake) == 2


def test_a_method_that_is_replaced_on_the_class(pair, x, monkeypatch):
    monkeypatch.setattr(Snake, "forward", lambda self, x: x.tanh())
    assert torch.equal(pair[0](x), pair[1](x))


def penalty(model, x):
    (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
    return torch.autograd.grad(slope.square().sum(), model[1].curve.alpha)[0]


def tangent(model, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(model(forward_ad.make_dual(x, x.detach()))).tangent


def batched(model, x):
    y = model(x)
    return torch.autograd.grad(y, x, torch.stack([y, y * y]).detach(), is_grads_batched=True)[0]


def hessian(model, x):
    return torch.func.hessian(lambda x: model(x).square().sum())(x[:1, :, :12].detach())


@pytest.mark.parametrize("derivative", [penalty, tangent, batched, hessian])
def test_derivatives_that_the_kernels_lack(pair, x, derivative, device):
    x = x.to(device, torch.float64).requires_grad_()
    assert_near(*(derivative(model.to(x), x) for model in pair), 1e-10)


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.filterwarnings("ignore")
def test_onnx_export(pair, x, dynamo):
    pytest.importorskip("onnxscript")
    runtime = pytest.importorskip("onnxruntime")
    file = io.BytesIO()
    program = torch.onnx.export(pair[0].eval(), (x,), None if dynamo else file, dynamo=dynamo)
    session = runtime.InferenceSession(
        program.model_proto.SerializeToString() if dynamo else file.getvalue()
    )
    (result,) = session.run(None, {session.get_inputs()[0].name: 2 * x.numpy()})
    assert_near(torch.from_numpy(result), pair[1](2 * x))
    assert is_fused(pair[0], x)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this PyTorch has no torch.jit.trace")
def test_a_trace_holds_the_original_code(pair, x):
    assert_near(torch.jit.trace(pair[0], x)(2 * x), pair[1](2 * x))


def ltx_vocoder():
    ltx = pytest.importorskip("diffusers.pipelines.ltx2.vocoder")
    torch.manual_seed(0)
    model = ltx.LTX2Vocoder(
        in_channels=8,
        hidden_channels=16,
        upsample_kernel_sizes=[4],
        upsample_factors=[2],
        resnet_kernel_sizes=[3],
        resnet_dilations=[[1, 3]],
        act_fn="snakebeta",
        antialias=True,
    )
    for name, parameter in model.named_parameters():
        if "alpha" in name or "beta" in name:
            nn.init.normal_(parameter, std=0.5)
    return model.eval(), torch.randn(1, 2, 20, 4)


def by_diffusers(**options):
    def offload(model, device, folder):
        hooks = pytest.importorskip("diffusers.hooks")
        chosen = {key: value or str(folder) for key, value in options.items()}
        hooks.apply_group_offloading(model, torch.device(device), torch.device("cpu"), **chosen)

    return offload


def with_layerwise_casting(model, device, folder):
    hooks = pytest.importorskip("diffusers.hooks")
    hooks.apply_layerwise_casting(model.to(device), torch.bfloat16, torch.float32)


OFFLOADS = {
    "leaves": by_diffusers(offload_type="leaf_level"),
    "leaves to disk": by_diffusers(offload_type="leaf_level", offload_to_disk_path=None),
    "blocks": by_diffusers(offload_type="block_level", num_blocks_per_group=1),
    "casting": with_layerwise_casting,
    "accelerate": lambda m, d, _: pytest.importorskip("accelerate").cpu_offload(m, d, True),
    "accelerate to disk": lambda m, d, f: pytest.importorskip("accelerate").disk_offload(m, f, d),
}


@pytest.mark.parametrize("offload", OFFLOADS.values(), ids=OFFLOADS)
@torch.no_grad()
def test_offloading_the_vocoder_of_ltx(offload, device, tmp_path):
    original, mel = ltx_vocoder()
    patched, mel = copy.deepcopy(original), mel.to(device)
    report = avkern.patch(patched)
    assert list(report.patched.values()).count("alias_free_snake") == 5
    for name, model in (("patched", patched), ("original", original)):
        offload(model, device, tmp_path / name)
    with torch.backends.cudnn.flags(enabled=False):
        for _ in range(2):
            assert_near(patched(mel), original(mel))
        report.undo()
        assert torch.equal(patched(mel), original(mel))


def test_compats_activation_follows_its_parts():
    fused, x = bigvgan.Activation1d(Snake(4), up_kernel_size=None), torch.randn(1, 4, 20)
    assert is_fused(fused, x)
    for change in (
        lambda: setattr(fused.act, "log", False),
        lambda: fused.add_module("act", nn.Tanh()),
    ):
        change()
        assert torch.equal(fused(x), fused.downsample(fused.act(fused.upsample(x))))


def test_a_card_that_cannot_be_served_keeps_the_models_code(cuda, monkeypatch):
    module, x = AliasFree(Snake(3)).to(cuda), torch.randn(1, 3, 20, device=cuda)
    avkern.patch(module)
    monkeypatch.setattr(_devices, "why_unserved", lambda _: "it is too old")
    with pytest.warns(UserWarning, match="too old.*own code runs there") as warned:
        assert not is_fused(module, x) and not is_fused(module, x)
    assert len(warned) == 1


def test_such_a_card_is_declined_with_one_warning(monkeypatch):
    monkeypatch.setattr(_devices, "why_unserved", lambda _: "there is no driver")
    with pytest.warns(UserWarning, match="no driver.*python -m avkern") as warned:
        assert not _serving._serves("cuda", 0, False) and not _serving._serves("cuda", 0, False)
    assert len(warned) == 1
