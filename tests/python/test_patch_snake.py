"""Which alias-free activations `avkern.patch` takes, and that it leaves look-alikes alone."""

import copy
import functools

import pytest
import torch
from torch import nn
from torch.nn import functional

import avkern
from small_models import AliasFree, Down, Snake, Up, assert_near, gradients, graph_nodes, vocoder

CHANNELS = 3


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Switched(AliasFree):
    """Like the module that wraps BigVGAN's CUDA extension, which cannot run in a trial."""

    fused = False

    def forward(self, x):
        if self.fused:
            raise RuntimeError("the extension needs a CUDA tensor")
        return super().forward(x)


class Renamed(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.rate = nn.Parameter(torch.rand(channels, 1))

    def forward(self, x):
        return x + (self.rate.exp() * x).sin().square() / (self.rate.exp() + 1e-9)


def with_plain_attributes():
    module = AliasFree(Snake(CHANNELS))
    for part in (module.before, module.after):
        vars(part)["filter"] = part._buffers.pop("filter")
    return module


COPIES = {
    "log scale with beta": lambda: AliasFree(Snake(CHANNELS)),
    "log scale": lambda: AliasFree(Snake(CHANNELS, beta=False)),
    "linear scale with beta": lambda: AliasFree(Snake(CHANNELS, log=False)),
    "linear scale": lambda: AliasFree(Snake(CHANNELS, beta=False, log=False)),
    "parameters of rank 3": lambda: AliasFree(Snake(CHANNELS, shape=(1, -1, 1))),
    "one alpha for all channels": lambda: AliasFree(Snake(1)),
    "nested filter": lambda: AliasFree(Snake(CHANNELS), nn.Sequential(Down())),
    "other names": lambda: AliasFree(Snake(CHANNELS), Down("lowpass"), Up("kernel")),
    "unsaved filters": lambda: AliasFree(
        Snake(CHANNELS), Down(persistent=False), Up(persistent=False)
    ),
    "a parameter of another name": lambda: AliasFree(Renamed(CHANNELS)),
    "a Sequential": lambda: nn.Sequential(Up(), Snake(CHANNELS), Down()),
}


@pytest.mark.parametrize("make", COPIES.values(), ids=COPIES)
def test_copies_keep_their_values_and_gradients(make, device):
    original = make().to(device, torch.float64)
    patched = copy.deepcopy(original)
    assert avkern.patch(patched).patched == {"": "alias_free_snake"}
    for length in (1, 2, 37):
        x = torch.randn(2, CHANNELS, length, dtype=torch.float64, device=device)
        assert "SinBackward0" not in graph_nodes(patched(x))
        for ours, theirs in zip(gradients(patched, x), gradients(original, x), strict=True):
            assert_near(ours, theirs, 1e-12)


def test_filters_may_be_plain_attributes():
    module, x = with_plain_attributes(), torch.randn(1, CHANNELS, 20)
    expected = module(x)
    assert avkern.patch(module).patched
    assert_near(module(signal=x), expected)


def test_a_module_with_its_own_kernel_is_judged_by_its_pytorch_path():
    module, x = Switched(Snake(CHANNELS)), torch.randn(1, CHANNELS, 20)
    expected = module(x)
    module.fused = True
    assert avkern.patch(module).patched
    assert module.fused
    assert_near(module(x), expected)


def test_a_wrapper_keeps_its_other_steps():
    assert list(avkern.patch(nn.Sequential(AliasFree(Snake(CHANNELS)), nn.Tanh())).patched) == ["0"]


class Residual(AliasFree):
    def forward(self, x):
        return x + super().forward(x)


class Dropping(AliasFree):
    def forward(self, x):
        return functional.dropout(super().forward(x), 0.5, self.training)


class Masked(AliasFree):
    def forward(self, x, mask=1):
        return super().forward(x) * mask


class Failing(AliasFree):
    def forward(self, x):
        if x.shape[2] < 10:
            raise ValueError("too short")
        return super().forward(x)


class AbsoluteSnake(Snake):
    def forward(self, x):
        return x + (self.alpha[:, None] * x).sin().square() / (self.beta[:, None].abs() + self.eps)


class Clamped(Snake):
    """Its limit lies beyond any weight that it has, or that a trial draws."""

    def forward(self, x):
        a, b = self.alpha[:, None].clamp(max=25).exp(), self.beta[:, None].exp()
        return x + (a * x).sin().square() / (b + self.eps)


class Detached(Snake):
    def forward(self, x):
        return (super().forward(x) - x).detach() + x


class Counting(Snake):
    calls = 0

    def forward(self, x):
        self.calls += self.training
        return super().forward(x) * (1 + (self.calls > 1000))


def changed(change):
    module = AliasFree(Snake(CHANNELS))
    change(module)
    return module


LOOK_ALIKES = {
    "zero padding": (
        lambda: AliasFree(Snake(CHANNELS), Down(padding="constant")),
        "another function",
    ),
    "another epsilon": (lambda: AliasFree(Snake(CHANNELS, eps=1e-8)), "another function"),
    "absolute beta": (lambda: AliasFree(AbsoluteSnake(CHANNELS)), "another function"),
    "clamp": (lambda: AliasFree(Clamped(CHANNELS)), "it calls clamp"),
    "detach": (lambda: AliasFree(Detached(CHANNELS)), "its gradient for argument 1"),
    "state": (lambda: AliasFree(Counting(CHANNELS)), "keeps state between calls, in curve.calls"),
    "residual": (lambda: Residual(Snake(CHANNELS)), "another function"),
    "dropout": (lambda: Dropping(Snake(CHANNELS)).eval(), "draws random numbers"),
    "no downsampling": (lambda: AliasFree(Snake(CHANNELS), Up()), "another function"),
    "8 taps": (lambda: AliasFree(Snake(CHANNELS), Down(taps=8)), "8 and 12 taps"),
    "failing": (lambda: Failing(Snake(CHANNELS)), "raised ValueError: too short"),
    "a plain Snake with a clamp": (lambda: Clamped(CHANNELS), "it calls clamp"),
    "a plain Snake with a detach": (lambda: Detached(CHANNELS), "its gradient for argument 1"),
    "trained filter": (
        lambda: changed(lambda m: m.before.filter.requires_grad_()),
        "filters are trained",
    ),
    "hook": (lambda: changed(lambda m: m.curve.register_forward_hook(lambda *_: None)), "hooks"),
    "wrapped": (
        lambda: changed(lambda m: setattr(m, "forward", functools.partial(m.forward))),
        "replaced its forward",
    ),
}


@pytest.mark.parametrize(("make", "reason"), LOOK_ALIKES.values(), ids=LOOK_ALIKES)
def test_look_alikes_are_skipped_with_the_reason(make, reason):
    module, x = make(), torch.randn(2, CHANNELS, 20)
    expected, kind, stream = module(x), type(module), torch.get_rng_state()
    report = avkern.patch(module)
    assert report.patched in ({}, {"curve": "snake"})
    assert reason in report.skipped[""]
    assert type(module) is kind
    assert torch.equal(torch.get_rng_state(), stream)
    assert_near(module(x), expected)


def test_an_argument_that_avkern_does_not_know_reaches_the_original():
    module, x = Masked(Snake(CHANNELS)), torch.randn(1, CHANNELS, 20)
    expected = module(x, 3)
    assert avkern.patch(module).patched
    assert "SinBackward0" not in graph_nodes(module(x))
    assert torch.equal(module(x, 3), expected)
    assert torch.equal(module(mask=3, x=x), expected)
    for args, kwargs in [((), {}), ((x,), {"x": x}), ((x,), {"other": 1}), ((x, 1, 1), {})]:
        with pytest.raises(TypeError, match=r"Masked\.forward"):
            module(*args, **kwargs)


def test_hooks_on_the_module_itself_still_run():
    module, calls = AliasFree(Snake(CHANNELS)), []
    module.register_forward_hook(lambda *_: calls.append(1))
    assert avkern.patch(module).patched
    assert calls == []
    module(torch.randn(1, CHANNELS, 5))
    assert calls == [1]


def test_a_shallow_copy_uses_its_own_parameters():
    """DataParallel makes its replicas in this way."""
    module, other, x = AliasFree(Snake(CHANNELS)), Snake(CHANNELS), torch.randn(1, CHANNELS, 20)
    expected = AliasFree(other, module.after, module.before)(x)
    avkern.patch(module)
    replica = module._replicate_for_data_parallel()
    replica.curve = other
    assert_near(replica(x), expected)


@pytest.mark.parametrize("autocast", [False, True])
def test_bfloat16_is_no_further_from_float32_than_before(device, autocast):
    model, x = vocoder().to(device), torch.randn(4, 2, 500, device=device)
    exact = model(x)
    if not autocast:
        model, x = model.bfloat16(), x.bfloat16()
    with torch.autocast(device, torch.bfloat16, enabled=autocast):
        before = model(x)
        avkern.patch(model)
        after = model(x)
    assert after.dtype == before.dtype
    assert (after - exact).norm() <= (before - exact).norm()


def test_half_precision_weights_serve_float32_data():
    module, x = AliasFree(Snake(CHANNELS)).bfloat16(), torch.randn(1, CHANNELS, 20)
    expected = copy.deepcopy(module).float()(x)
    avkern.patch(module)
    assert_near(module(x), expected)


def test_a_patched_model_compiles_whole(library_calls):
    original = vocoder()
    patched = copy.deepcopy(original)
    avkern.patch(patched)
    compiled = torch.compile(patched, fullgraph=True, dynamic=True, backend="aot_eager")
    for length in (30, 41):
        x = torch.randn(3, 2, length)
        library_calls.clear()
        for ours, theirs in zip(gradients(compiled, x), gradients(original, x), strict=True):
            assert_near(ours, theirs)
        assert len(library_calls) == 4


def test_a_patched_model_exports():
    model, x = vocoder(), torch.randn(3, 2, 30)
    expected = model(x)
    avkern.patch(model)
    program = torch.export.export(model, (torch.zeros_like(x),))
    assert sum("avkern" in str(node.target) for node in program.graph.nodes) == 2
    assert_near(program.module()(x), expected)
