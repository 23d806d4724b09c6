"""avkern.compat.vfi: the twelve names of `vfi_models.ops`, and `install()`."""

import importlib
import inspect
import operator
import pickle
import sys

import pytest
import torch

import avkern
from avkern import _devices
from avkern.compat import _imports, vfi
from small_models import assert_near

SIGNATURES = {
    "sepconv_func.apply": "tenIn tenVer tenHor",
    "costvol_func.apply": "tenOne tenTwo",
    "softsplat_func.apply": "tenIn tenFlow",
    "softsplat": "tenIn tenFlow tenMetric strMode return_norm",
    "FunctionSoftsplat": "tenInput tenFlow tenMetric strType",
    "ModuleSoftsplat": "strType",
    "FunctionCorrelation": "tenFirst tenSecond tenOne tenTwo",
    "_FunctionCorrelation.apply": "first second",
    "ModuleCorrelation.forward": "self tenFirst tenSecond tenOne tenTwo",
    "FunctionAdaCoF.apply": "input weight offset_i offset_j dilation",
    "batch_edt": "img block",
    "init": "",
}
NAMES = [path.partition(".")[0] for path in SIGNATURES]

# A name, the function that it stands for, and the channels, height and width of each tensor.
IMAGE, FLOW, METRIC, TAPS = (3, 6, 7), (2, 6, 7), (1, 6, 7), (9, 6, 7)
WIDENING = {
    "sepconv": (vfi.sepconv_func.apply, avkern.sepconv, [(3, 14, 15), TAPS, TAPS]),
    "costvol": (vfi.costvol_func.apply, avkern.costvol, [IMAGE, IMAGE]),
    "softsplat_func": (vfi.softsplat_func.apply, avkern.softsplat, [IMAGE, FLOW]),
    "softsplat": (
        lambda *t: vfi.softsplat(*t, "soft"),
        lambda *t: avkern.softsplat(*t, "soft"),
        [IMAGE, FLOW, METRIC],
    ),
}
CALLS = {
    **WIDENING,
    "FunctionCorrelation": (vfi.FunctionCorrelation, avkern.correlation, [IMAGE, IMAGE]),
    "_FunctionCorrelation": (vfi._FunctionCorrelation.apply, avkern.correlation, [IMAGE, IMAGE]),
    "ModuleCorrelation": (vfi.ModuleCorrelation(), avkern.correlation, [IMAGE, IMAGE]),
    "adacof": (
        lambda *t: vfi.FunctionAdaCoF.apply(*t, 2),
        lambda *t: avkern.adacof(*t, 2),
        [(3, 10, 11), *[TAPS] * 3],
    ),
}


def tensors(shapes, device="cpu"):
    random = torch.Generator().manual_seed(0)
    return [
        torch.randn(2, *shape, generator=random).to(device).requires_grad_() for shape in shapes
    ]


@pytest.mark.parametrize(("path", "parameters"), SIGNATURES.items())
def test_argument_names_and_order(path, parameters):
    function = operator.attrgetter(path)(vfi)
    assert list(inspect.signature(function).parameters) == parameters.split()
    assert pickle.loads(pickle.dumps(function)) is function  # models keep these as attributes


@pytest.mark.parametrize(("name", "function", "shapes"), CALLS.values(), ids=CALLS)
def test_values_and_gradients(name, function, shapes, device):
    inputs = tensors(shapes, device)
    ours, expected = name(*inputs), function(*inputs)
    assert_near(ours, expected)
    for pair in zip(
        *(torch.autograd.grad(y.square().sum(), inputs) for y in (ours, expected)), strict=True
    ):
        assert_near(*pair)


@pytest.mark.parametrize(("name", "function", "shapes"), WIDENING.values(), ids=WIDENING)
def test_float32_under_autocast_only(name, function, shapes, device):
    inputs = [tensor.bfloat16() for tensor in tensors(shapes, device)]
    assert name(*inputs).dtype == torch.bfloat16
    with torch.autocast(device, torch.bfloat16):
        ours = name(*inputs)
        assert name(*(tensor.double() for tensor in inputs)).dtype == torch.float64
    assert ours.dtype == torch.float32
    assert_near(ours, function(*(tensor.float() for tensor in inputs)))


def test_the_names_compile_whole_under_autocast():
    def model(image, flow, metric):
        warped = vfi.FunctionSoftsplat(image, flow, metric, "softmax")
        return vfi.costvol_func.apply(image, warped)

    inputs = [tensor.bfloat16() for tensor in tensors([IMAGE, FLOW, METRIC])]
    with torch.autocast("cpu", torch.bfloat16):
        compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
        assert_near(compiled(*inputs), model(*inputs))


def test_adacof_takes_the_vertical_offset_first():
    image, one = torch.arange(12.0).view(1, 1, 3, 4), torch.ones(1, 1, 3, 4)
    assert torch.equal(
        vfi.FunctionAdaCoF.apply(image, one, one, 0 * one, 1)[0, 0, 0], image[0, 0, 1]
    )


def splat_a_faint_pixel(function, metric, mode):
    """2^-25 of the pixel stays in the image. That is near the epsilon, so each rule shows."""
    pixel = torch.ones(1, 1, 1, 1, dtype=torch.float64)
    flow = pixel.new_tensor([1 - 2**-25, 0]).view(1, 2, 1, 1)
    return function(pixel, flow, None if metric is None else metric * pixel, mode).item()


@pytest.mark.parametrize("suffix", ["", "-addeps", "-zeroeps", "-clipeps"])
@pytest.mark.parametrize(
    ("mode", "metric", "weight"), [("avg", None, 1), ("linear", 2, 2), ("soft", 1, torch.e)]
)
def test_each_strmode(mode, metric, weight, suffix):
    total = weight * 2**-25
    divisor = {"-zeroeps": total, "-clipeps": 1e-7}.get(suffix, total + 1e-7)
    assert splat_a_faint_pixel(vfi.softsplat, metric, mode + suffix) == pytest.approx(
        total / divisor
    )
    assert splat_a_faint_pixel(vfi.softsplat, None, "sum" + suffix) == 2**-25


@pytest.mark.parametrize(
    ("kind", "mode"),
    [("summation", "sum"), ("average", "avg"), ("linear", "linear"), ("softmax", "soft")],
)
def test_each_strtype(kind, mode):
    image, flow, metric = tensors([IMAGE, FLOW, METRIC])
    expected = avkern.softsplat(
        image, flow, metric if mode in ("linear", "soft") else None, mode, "zero"
    )
    assert_near(vfi.ModuleSoftsplat(kind)(image, flow, metric), expected)
    assert splat_a_faint_pixel(vfi.FunctionSoftsplat, 2, kind) == pytest.approx(
        2**-25 if mode == "sum" else 1
    )


@pytest.mark.parametrize("suffix", ["", "-zeroeps", "-clipeps"])
@pytest.mark.parametrize("mode", ["avg", "linear", "softmax"])
def test_gimm_vfis_sum_and_divisor(mode, suffix):
    image, flow, metric = tensors([IMAGE, FLOW, METRIC])
    metric = None if mode == "avg" else metric.abs()
    total, divisor = vfi.softsplat(image, 3 * flow, metric, mode + suffix, return_norm=True)
    assert divisor.shape == (2, *METRIC)
    assert_near(total / divisor, vfi.softsplat(image, 3 * flow, metric, mode + suffix))
    assert vfi.softsplat(image, flow, None, "sum", return_norm=True).shape == image.shape
    with pytest.raises(ValueError, match="metric"):
        vfi.softsplat(image, flow, image[:, :1] if metric is None else None, mode, True)


def test_pytorch_pwcs_names_for_the_images():
    one, two = tensors([IMAGE, IMAGE])
    for function in (vfi.FunctionCorrelation, vfi.ModuleCorrelation()):
        assert torch.equal(function(tenTwo=two, tenOne=one), avkern.correlation(one, two))
        with pytest.raises(TypeError, match="exactly one of tenFirst and tenOne"):
            function(one, two, tenOne=one)
        with pytest.raises(TypeError, match="exactly one of tenSecond and tenTwo"):
            function(one)


def test_unknown_modes_and_shapes_are_refused():
    image, flow, metric = tensors([IMAGE, FLOW, METRIC])
    for mode in ("max", "soft-eps", "soft-"):
        with pytest.raises(ValueError, match=f"strMode must be .* not '{mode}'"):
            vfi.softsplat(image, flow, metric, mode)
    with pytest.raises(ValueError, match=r"strType must be .* not 'soft'"):
        vfi.FunctionSoftsplat(image, flow, metric, "soft")
    with pytest.raises(ValueError, match="metric"):
        vfi.softsplat(image, flow, None, "soft")
    with pytest.raises(ValueError, match=r"img must be .* not \[2, 3, 6, 7\]"):
        vfi.batch_edt(image)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.uint8])
@pytest.mark.parametrize("shape", [(2, 4, 5), (2, 1, 4, 5)])
def test_batch_edt_keeps_shape_and_type(shape, dtype, device):
    mask = torch.zeros(shape, dtype=dtype, device=device)
    mask[..., 0, 0] = 1
    expected = (
        torch.hypot(torch.arange(4.0)[:, None], torch.arange(5.0)).expand(shape).to(device, dtype)
    )
    torch.testing.assert_close(vfi.batch_edt(mask, block=256), expected)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A folder shaped like ComfyUI-Frame-Interpolation, whose own ops cannot be imported."""
    package = tmp_path / "vfi_models"
    package.mkdir()
    (package / "ops.py").write_text("import a_missing_cupy\n")
    (package / "arch.py").write_text(f"from vfi_models.ops import {', '.join(NAMES)}\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.setattr(_imports, "_finder", _imports._Finder())
    yield package
    for name in [name for name in sys.modules if name.startswith("vfi_models")]:
        del sys.modules[name]


def assert_installed():
    arch = importlib.import_module("vfi_models.arch")
    assert all(getattr(arch, name) is getattr(vfi, name) for name in NAMES)
    assert importlib.import_module("vfi_models.ops") is vfi
    assert sys.modules["vfi_models"].ops is vfi
    assert vfi.__spec__.name == "avkern.compat.vfi"
    assert arch.init() is None


def test_install_before_the_project_is_imported(project):
    finders = len(sys.meta_path)
    vfi.install()
    vfi.install()
    assert len(sys.meta_path) == finders + 1
    assert "vfi_models" not in sys.modules
    assert_installed()


def test_install_after_the_projects_own_ops_failed(project):
    with pytest.raises(ImportError, match="a_missing_cupy"):
        importlib.import_module("vfi_models.arch")
    vfi.install()
    assert_installed()


def test_install_after_the_projects_own_ops_were_imported(project):
    (project / "ops.py").write_text("".join(f"class {name}: pass\n" for name in NAMES))
    assert importlib.import_module("vfi_models.arch").softsplat is not vfi.softsplat
    vfi.install()
    assert_installed()


THEIR_OPS = """
import avkern
from .kernels import calls

def noted(function):
    return staticmethod(lambda *args: calls.append(1) or function(*(
        x.as_subclass(type(x).__base__) if hasattr(x, "shape") else x for x in args
    )))

def init(): calls.append("init")
class sepconv_func: apply = noted(avkern.sepconv)
class costvol_func: apply = noted(avkern.costvol)
class softsplat_func: apply = noted(avkern.softsplat)
class FunctionAdaCoF: apply = noted(avkern.adacof)
FunctionCorrelation = noted(avkern.correlation).__func__
"""


class OnACard(torch.Tensor):
    is_cuda = True


@pytest.mark.parametrize("imported_first", [False, True])
def test_a_card_that_cannot_be_served_keeps_the_projects_ops(project, monkeypatch, imported_first):
    (project / "ops.py").unlink()
    (project / "ops").mkdir()
    (project / "ops" / "__init__.py").write_text(THEIR_OPS)
    (project / "ops" / "kernels.py").write_text("calls = []\n")
    monkeypatch.setattr(_devices, "why_unserved", lambda _: f"too old, {imported_first}")
    if imported_first:
        importlib.import_module("vfi_models.ops")
    vfi.install()
    with pytest.warns(UserWarning, match="too old.*own ops run there") as warned:
        for name, function, shapes in CALLS.values():
            inputs = tensors(shapes)
            assert_near(name(*(x.as_subclass(OnACard) for x in inputs)), function(*inputs))
    assert len(warned) == 1
    assert _imports.displaced("vfi_models.ops").calls == ["init", *[1] * len(CALLS)]


def test_without_working_ops_such_a_card_gets_ours(project, monkeypatch):
    monkeypatch.setattr(_devices, "why_unserved", lambda _: "too old")
    vfi.install()
    one, two = tensors([IMAGE, IMAGE])
    assert_near(vfi.costvol_func.apply(one.as_subclass(OnACard), two), avkern.costvol(one, two))


SEPCONV = """
import torch

class Network(torch.nn.Module):
    def forward(self, first, second):
        return first.view(-1) + second.view(-1)
"""
STMFNET = """
import torch

def backwarp(tenInput, tenFlow):
    return tenInput + tenFlow * torch.tensor(2.0).cuda()
"""


@pytest.mark.parametrize("imported_first", [False, True])
def test_install_frees_the_models_that_assume_cuda(project, imported_first):
    sources = {"sepconv.sepconv_enhanced": SEPCONV, "stmfnet.stmfnet_arch": STMFNET}
    for name, source in sources.items():
        file = project / f"{name.replace('.', '/')}.py"
        file.parent.mkdir()
        file.write_text(source)
        if imported_first:
            importlib.import_module(f"vfi_models.{name}")
    vfi.install()
    vfi.install()
    sepconv, stmfnet = (importlib.import_module(f"vfi_models.{name}") for name in sources)
    frame, cuda = torch.rand(1, 4, 5, 3).permute(0, 3, 1, 2), torch.Tensor.cuda
    assert torch.equal(sepconv.Network()(frame, frame), 2 * frame.flatten())
    assert torch.equal(stmfnet.backwarp(tenInput=frame, tenFlow=frame), frame + 2 * frame)
    assert not hasattr(stmfnet.backwarp.__wrapped__, "__wrapped__")
    assert torch.Tensor.cuda is cuda


def test_install_accepts_models_that_have_changed(project):
    (project / "sepconv").mkdir()
    (project / "sepconv" / "sepconv_enhanced.py").write_text("value = 1\n")
    vfi.install()
    assert importlib.import_module("vfi_models.sepconv.sepconv_enhanced").value == 1
