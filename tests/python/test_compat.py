"""avkern.compat's bigvgan, icefall and diffusion modules."""

import copy
import pickle

import pytest
import torch
from torch import nn

import avkern
import small_models
from avkern.compat import bigvgan, diffusion, icefall
from small_models import Snake, assert_near, gradients, graph_nodes


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_activation1d_has_the_keys_and_shapes_of_bigvgans_checkpoints():
    shapes = {
        key: tuple(tensor.shape)
        for key, tensor in bigvgan.Activation1d(Snake(3)).state_dict().items()
    }
    assert shapes == {
        "act.alpha": (3,),
        "act.beta": (3,),
        "upsample.filter": (1, 1, 12),
        "downsample.lowpass.filter": (1, 1, 12),
    }


def test_activation1d_starts_with_the_standard_filters():
    module, x = bigvgan.Activation1d(Snake(3), fused=False), torch.randn(2, 3, 50)
    assert_near(module(x), avkern.alias_free_snake(x, module.act.alpha, module.act.beta))


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("beta", [False, True])
@pytest.mark.parametrize("fused", [False, True])
def test_activation1d_computes_with_the_filters_that_it_loads(device, log, beta, fused):
    original = small_models.AliasFree(Snake(3, beta=beta, log=log))
    module = bigvgan.Activation1d(Snake(3, beta=beta, log=log), fused=fused)
    state = {f"act.{key}": tensor for key, tensor in original.curve.state_dict().items()}
    state["upsample.filter"], state["downsample.lowpass.filter"] = (
        original.before.filter,
        original.after.filter,
    )
    module.load_state_dict(state)
    module, original = module.to(device, torch.float64), original.to(device, torch.float64)
    x = torch.randn(2, 3, 21, dtype=torch.float64, device=device)
    assert ("SinBackward0" in graph_nodes(module(x))) != fused
    for ours, theirs in zip(gradients(module, x), gradients(original, x), strict=True):
        assert_near(ours, theirs, 1e-12)


@pytest.mark.parametrize(("ratio", "taps"), [(2, 12), (2, 16), (4, 24)])
def test_activation1d_takes_any_activation_and_ratio(ratio, taps):
    """Around the identity, a ramp comes back, as late as the padding in BigVGAN makes it."""
    ramp = torch.arange(-20.0, 20).view(1, 1, -1)
    module = bigvgan.Activation1d(nn.Identity(), ratio, ratio, taps, taps)
    delay = 1 / 2 - 1 / ratio
    assert_near(module(ramp)[..., 8:-8], ramp[..., 8:-8] - delay, 1e-3)


def test_activation1d_copies_pickles_and_needs_no_patch():
    module, x = bigvgan.Activation1d(Snake(3)), torch.randn(2, 3, 21)
    assert avkern.patch(module).skipped == {"": "it is avkern's own Activation1d"}
    for twin in (copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
        assert torch.equal(twin(x), module(x))


def test_fused_anti_alias_activation():
    original, x = small_models.AliasFree(Snake(3)), torch.randn(2, 3, 21)
    ours = bigvgan.FusedAntiAliasActivation.apply(
        x, original.before.filter, original.after.filter, original.curve.alpha, original.curve.beta
    )
    assert_near(ours, original(x))


@pytest.mark.parametrize("channel_dim", [1, -1])
def test_balancer_function(device, channel_dim):
    x = (torch.randn(5, 6, 7, device=device) + 1).requires_grad_()
    grad, limits = torch.randn_like(x), (-0.2, 0.3, 0.1, 0.5, 0.25, channel_dim)
    y = icefall.BalancerFunction.apply(x, *limits)
    assert torch.equal(y, x)
    (expected,) = torch.autograd.grad(small_models.BalancerFunction.apply(x, *limits), x, grad)
    assert_near(torch.autograd.grad(y, x, grad)[0], expected)


def test_video_denoise_step():
    latent, noise = torch.randn(2, 2, 3, 4, 5, 6)
    assert_near(
        diffusion.video_denoise_step(latent=latent, pred_noise=noise, alpha=0.64),
        (latent - 0.36 * noise) / 0.8,
    )
