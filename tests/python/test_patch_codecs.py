"""Patching plain and causal Snakes, and the residual units around them, in real decoders too."""

import copy
import io
import re
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional

import avkern
import decoders
from avkern.patching._replace import PROOF
from small_models import AliasFree, Down, Snake, Up, assert_near, gradients, graph_nodes

CHANNELS = 3
STREAMING = (Path(__file__).parents[2] / "docs" / "streaming.md").read_text("utf-8")
FOLDED = "snake and conv_epilogue"


@pytest.fixture(autouse=True)
def exact_and_seeded():
    torch.manual_seed(0)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


class Periodic(nn.Module):
    """Only its code tells what it is."""

    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.rand(1, CHANNELS, 1) + 0.5)
        self.pitch = nn.Parameter(torch.rand(1, CHANNELS, 1) + 0.5)

    def forward(self, x):
        return x + (self.pitch * x).sin() ** 2 / (self.gain + 1e-9)


class CausalUp(Up):
    def forward(self, x):
        padded = functional.pad(x, (6, 0))
        with_zeros = torch.stack([padded, torch.zeros_like(padded)], 3).flatten(2)
        return 2 * self.convolve(with_zeros)[..., 1:]


class CausalDown(Down):
    def forward(self, x):
        return self.convolve(functional.pad(x, (11, 0), "replicate").flip(2)).flip(2)[..., ::2]


FORMS = {
    "log scale with beta": (lambda: Snake(CHANNELS), "snake"),
    "DAC's": (lambda: Snake(CHANNELS, beta=False, log=False, shape=(1, -1, 1)), "snake"),
    "one alpha": (lambda: Snake(1, beta=False), "snake"),
    "other names": (Periodic, "snake"),
    "causal down": (lambda: AliasFree(Snake(CHANNELS), CausalDown()), "alias_free_snake"),
    "causal": (lambda: AliasFree(Snake(CHANNELS), CausalDown(), CausalUp()), "alias_free_snake"),
}


@pytest.mark.parametrize(("make", "function"), FORMS.values(), ids=FORMS)
def test_each_form_keeps_its_values_gradients_and_layout(make, function, device):
    original = make().to(device, torch.float64)
    patched = copy.deepcopy(original)
    assert avkern.patch(patched).patched == {"": function}
    for length in (1, 37):
        x = torch.randn(2, length, CHANNELS, dtype=torch.float64, device=device).mT
        assert "SinBackward0" not in graph_nodes(patched(x))
        for ours, theirs in zip(gradients(patched, x), gradients(original, x), strict=True):
            assert_near(ours, theirs, 1e-12)
        with torch.no_grad():
            assert_near(patched(x), original(x), 1e-12)
    if function == "snake":
        with torch.no_grad():
            assert patched(x).stride() == original(x).stride()


@pytest.mark.parametrize("weights", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("autocast", [False, True])
def test_the_result_keeps_its_type(weights, autocast, device):
    module = Periodic().to(device, weights)
    x = torch.randn(2, CHANNELS, 9, device=device).bfloat16()
    with torch.autocast(device, torch.bfloat16, enabled=autocast), torch.no_grad():
        expected = module(x)
        assert avkern.patch(module).patched
        assert module(x).dtype == expected.dtype
        assert_near(module(x), expected, 2e-2)


def test_other_shapes_and_later_changes_are_honoured(device):
    module = Periodic().to(device).requires_grad_(False)
    assert avkern.patch(module).patched
    for shape in (CHANNELS, 5), (2, 1, 5), (4, 2, CHANNELS, 5), (0, CHANNELS, 5), (1, CHANNELS, 5):
        x = torch.randn(shape, device=device)
        module.pitch = nn.Parameter(module.pitch * 1.5, requires_grad=False)
        torch.testing.assert_close(module(x), Periodic.forward(module, x))


SCRIPTED = """
def curve(x, alpha):
    return x + (alpha * x).sin().pow(2) / (alpha + 1e-9)

def limited(x, alpha):
    return curve(x, alpha).clamp(-1e30, 1e30)
"""


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(("name", "reason"), [("curve", None), ("limited", "it calls clamp")])
def test_a_function_in_torchscript_is_seen_through(name, reason):
    scope = {"function": getattr(torch.jit.CompilationUnit(SCRIPTED), name)}
    exec("def forward(self, x): return function(x, self.pitch)", scope)
    module = type("Activation", (nn.Module,), {"forward": scope["forward"]})()
    module.pitch = nn.Parameter(torch.ones(1, CHANNELS, 1))
    report = avkern.patch(module)
    assert reason in report.skipped[""] if reason else report.patched == {"": "snake"}


class Unit(nn.Module):
    def __init__(self, layers, share=1):
        super().__init__()
        self.convolutions = nn.ModuleList(
            nn.Conv1d(CHANNELS, CHANNELS, 3, padding=1, bias=at != 1) for at in range(layers)
        )
        self.snakes = nn.ModuleList(Snake(CHANNELS) for _ in range(layers))
        self.share = share

    def forward(self, x):
        for snake, convolution in zip(self.snakes, self.convolutions, strict=True):
            x = x + self.share * convolution(snake(x))
        return x


def folded(module, x):
    """The fast path, which on the CPU no call takes."""
    proof = vars(module)[PROOF]
    return proof.plan.run.compute(proof.snapshot.weights(module, x.device), x)


@torch.no_grad()
def test_units_are_folded_saved_and_undone(device):
    module, x = Unit(3).to(device), torch.randn(2, CHANNELS, 30, device=device)
    expected, report = module(x), avkern.patch(module)
    assert report.patched[""] == FOLDED
    torch.save(module, saved := io.BytesIO())
    loaded = torch.load(io.BytesIO(saved.getvalue()), weights_only=False)
    for result in module(x), folded(module, x), folded(loaded, x):
        assert_near(result, expected)
    module.snakes[1].eps = 0.5
    assert_near(module(x), Unit.forward(module, x))
    assert "runs in plain PyTorch" in avkern.patch(module).skipped[""]
    report.undo()
    assert {type(module), type(module.snakes[0])} == {Unit, Snake}


@torch.no_grad()
def test_a_compiled_unit_keeps_its_kernels(library_calls):
    module, x = Unit(2), torch.randn(2, CHANNELS, 30)
    expected = module(x)
    avkern.patch(module)
    library_calls.clear()
    assert_near(torch.compile(module, backend="aot_eager", fullgraph=True)(x), expected)
    assert len(library_calls) == 2


def test_a_unit_with_another_sum_keeps_only_its_snakes_patched():
    report = avkern.patch(Unit(1, share=0.5))
    assert report.patched == {"snakes.0": "snake"}
    assert "not a row of residual units" in report.skipped[""]


REAL = {
    "DAC": (lambda: decoders.dac(32, 3), "transformers", 29, 12),
    "BigVGAN": (lambda: decoders.bigvgan(128, 3), "transformers", 109, 18),
    "Qwen3-Omni": (lambda: decoders.qwen3_omni(16, 9), "transformers", 7, 3),
    "Oobleck, with weight norm": (lambda: decoders.oobleck(2, 2), "diffusers", 36, 0),
}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(("make", "package", "snakes", "units"), REAL.values(), ids=REAL)
def test_real_decoders(make, package, snakes, units, device):
    pytest.importorskip(package)
    model, shape = make()
    model, x = model.to(device, torch.float64), torch.randn(shape, device=device).double()
    expected, report = gradients(model, x), avkern.patch(model)
    kinds = list(report.patched.values())
    assert (len(kinds), kinds.count(FOLDED), report.skipped) == (snakes + units, units, {})
    assert "SinBackward0" not in graph_nodes(model(x))
    for ours, theirs in zip(gradients(model, x), expected, strict=True):
        assert_near(ours, theirs, 1e-8)
    with torch.no_grad():
        assert_near(model(x), expected[0], 1e-10)


def test_training_a_patched_decoder_keeps_less():
    pytest.importorskip("transformers")
    model, shape = decoders.dac(32, 8)

    def kept():
        sizes = {}

        def note(x):
            sizes[x.data_ptr()] = x.nbytes
            return x

        with torch.autograd.graph.saved_tensors_hooks(note, lambda x: x):
            assert model(torch.randn(shape)).requires_grad
        return sum(sizes.values())

    before = kept()
    avkern.patch(model)
    assert kept() < 0.6 * before


def reach(function, length=101):
    """How many samples before and after the middle one its value depends on."""
    x = torch.randn(1, CHANNELS, length, dtype=torch.float64, requires_grad=True)
    function(x)[0, 0, length // 2].backward()
    places = x.grad[0, 0].nonzero()
    return length // 2 - places.min().item(), places.max().item() - length // 2


@pytest.mark.parametrize("causal", ["none", "down", "both"])
def test_the_streaming_page_gives_each_forms_reach(causal):
    found = reach(lambda x: avkern.alias_free_snake(x, torch.zeros(CHANNELS), causal=causal))
    form = "" if causal == "none" else f', `causal="{causal}"`'
    assert "| `alias_free_snake`{} | {} | {} |".format(form, *found) in STREAMING


@pytest.mark.parametrize("frames", [20, 200])
def test_the_streaming_recipe_gives_the_whole_clips_audio(frames, cuda):
    pytest.importorskip("transformers")
    exec(re.findall(r"```python\n(.*?)```", STREAMING, re.DOTALL)[0], recipe := {})
    model, shape = decoders.bigvgan(128, frames)
    model, mel = model.to(cuda, torch.float64), torch.randn(shape, device=cuda).double()
    whole = model(mel)
    avkern.patch(model)
    assert_near(torch.cat(list(recipe["stream"](model, mel)), 2), whole, 1e-12)


def test_bigvgans_context_is_as_the_streaming_page_says():
    pytest.importorskip("transformers")
    model, shape = decoders.bigvgan(64, 91)
    avkern.patch(model.double().requires_grad_(False))
    mel = torch.randn(shape, dtype=torch.float64, requires_grad=True)
    model(mel)[..., 45 * 256 : 46 * 256].sum().backward()
    places = mel.grad[0, 0].nonzero()
    assert (places.min(), places.max()) == (45 - 38, 45 + 38)


def test_filters_for_each_channel_are_reported():
    module = AliasFree(Snake(CHANNELS))
    for part in (module.before, module.after):
        part.filter = torch.rand(CHANNELS, 1, 12)
    assert avkern.patch(module).skipped == {"": "each channel has filters of its own"}
