"""The node pack's files, its zip, and what it does where something is missing or has changed.

ComfyUI is a few lines here. test_comfyui_server.py has the real one.
"""

import ast
import re
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path

import pytest

pytest.importorskip("torch")

import avkern
import fresh

ROOT = Path(__file__).parents[2]
PACK = ROOT / "comfyui"

HOST = f"""
import logging, runpy, sys, threading, types

logging.basicConfig(level=logging.INFO, format="%(message)s", stream=sys.stdout)
runpy.run_path({str(PACK / "prestartup_script.py")!r})
assert not {{"torch", "avkern", "numpy"}} & set(sys.modules)

import torch
from torch import nn

def module(name, **members):
    sys.modules[name] = types.ModuleType(name)
    vars(sys.modules[name]).update(members)
    return sys.modules[name]

class Patcher:
    def __init__(self, model):
        self.model = model
    def add_callback(self, when, callback):
        pass

class Dynamic(Patcher):
    pass

class Snake(nn.Module):
    def __init__(self):
        super().__init__()
        self.alpha = nn.Parameter(torch.ones(1, 4, 1))
    def forward(self, x):
        return x + (self.alpha + 1e-9).reciprocal() * torch.sin(self.alpha * x).pow(2)

class VAE:
    def __init__(self, model):
        self.first_stage_model = model

class Loader:
    @classmethod
    def execute(cls, model):
        return types.SimpleNamespace(args=[comfy.model_patcher.CoreModelPatcher(model.eval())])

def layer():
    return nn.Sequential(nn.Conv2d(3, 3, 1), nn.ReLU())

def is_patched(model):
    return "_avkern_proof" in vars(model)

device = torch.device("cpu")
comfy = module(
    "comfy",
    sd=module("comfy.sd", VAE=VAE),
    model_management=module("comfy.model_management", get_torch_device=lambda: device),
    model_patcher=module("comfy.model_patcher", ModelPatcher=Patcher, CoreModelPatcher=Dynamic),
)
module("comfy.patcher_extension", CallbacksMP=types.SimpleNamespace(ON_LOAD="on_load"))
NODES = dict.fromkeys(["FrameInterpolationModelLoader", "OpticalFlowLoader"], Loader)
module("nodes", NODE_CLASS_MAPPINGS=NODES)

def load_pack():
    assert runpy.run_path({str(PACK / "__init__.py")!r})["NODE_CLASS_MAPPINGS"] == {{}}
"""


def lines_of(code, **environment):
    """What the pack says when the code runs in the small ComfyUI."""
    output = fresh.run(HOST + textwrap.dedent(code), **{"AVK_COMFYUI": "", **environment})
    return [line for line in output.splitlines() if line.startswith("avkern")]


def test_one_line_at_the_start_and_one_for_each_model():
    first, *rest = lines_of("""
        evaluate = nn.Module.eval
        load_pack(), load_pack()
        assert type(Loader.execute(layer()).args[0]) is Patcher
        assert type(Loader.execute(nn.Linear(1, 1)).args[0]) is Dynamic
        assert is_patched(VAE(Snake()).first_stage_model)
        assert not is_patched(VAE(layer()).first_stage_model)  # of images
        VAE(type("Codec", (nn.Module,), {"__module__": "comfy.ldm.audio.codec"})()), VAE(None)
        assert comfy.model_patcher.CoreModelPatcher is Dynamic and nn.Module.eval is evaluate
    """)
    assert first.startswith(f"avkern {avkern.__version__} is on, with cpu (")
    assert [line.split(", ", 1)[1] for line in rest] == [
        "Sequential: patched conv_epilogue x1",
        "Linear: not patched, as avkern has no kernel for any of its parts",
        "Snake: patched snake x1",
        "Codec: not patched, as it has no Snake activation",
    ]


@pytest.mark.parametrize(
    ("before", "setting", "reason"),
    [
        ("", "off", "AVK_COMFYUI is off"),
        ("", "of", "neither on nor off"),
        ("sys.modules['avkern'] = None", "", "does not import .* pip install -r"),
        ("module('avkern', __version__='1.0.0')", "", "the older 1.0.0"),
        ("device = torch.device('cuda', 99)", "", "cannot serve cuda:99"),
        ("device = torch.device('mps')", "", "no kernels for mps"),
        ("del comfy.model_management.get_torch_device", "", "this ComfyUI .*get_torch_device"),
    ],
)
def test_where_it_cannot_act_it_says_so_once_and_changes_nothing(before, setting, reason, tmp_path):
    write_gimm(tmp_path)
    code = f"""
        {before}
        members = dict(vars(VAE)), dict(vars(Loader))
        load_pack()
        assert members == (dict(vars(VAE)), dict(vars(Loader)))
        sys.path.append({str(tmp_path)!r})
        from gimm import nodes
        assert nodes.softsplat() == "theirs" and not is_patched(nodes.Node().load(layer()))
    """
    (line,) = lines_of(code, AVK_COMFYUI=setting)
    assert re.match(f"avkern is off, as .*{reason}", line)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("del comfy.sd.VAE", "left ComfyUI's VAE alone"),
        ("VAE.__init__ = lambda self, model: None", "first_stage_model"),
        ("del NODES['OpticalFlowLoader']", "has no OpticalFlowLoader"),
        ("NODES['OpticalFlowLoader'] = object", "left OpticalFlowLoader alone"),
        ("del sys.modules['comfy.patcher_extension']", "left ComfyUI's memory manager alone"),
        ("Loader.execute = classmethod(lambda cls, model: 1)", "no longer calls eval()"),
    ],
)
def test_a_change_in_comfyui_is_one_line_and_the_nodes_still_run(change, said):
    lines = lines_of(f"""
        {change}
        load_pack()
        for _ in range(2):
            assert Loader.execute(layer()) and VAE(Snake())
    """)
    assert sum(said in line for line in lines) == 1


def test_a_failure_in_patching_leaves_the_model_as_it_was():
    lines = lines_of("""
        import avkern
        patch = avkern.patch
        avkern.patch = lambda model: (patch(model), 1 / 0)
        load_pack()
        patcher = Loader.execute(layer()).args[0]
        assert type(patcher) is Dynamic and type(patcher.model) is nn.Sequential
    """)
    assert "not patched, as patching raised ZeroDivisionError" in lines[-1]


def test_other_threads_are_left_alone_and_a_nodes_error_is_its_own():
    lines = lines_of("""
        other, evaluate = layer(), nn.Module.eval
        def execute(cls):
            thread = threading.Thread(target=other.eval)
            thread.start(), thread.join()
            raise KeyError("the node's")
        Loader.execute = classmethod(execute)
        load_pack()
        try:
            Loader.execute()
        except KeyError:
            assert nn.Module.eval is evaluate and not other.training and not is_patched(other)
        else:
            raise AssertionError
    """)
    assert len(lines) == 1


def write_gimm(folder, more=""):
    modules = folder / "gimm/gimmvfi/generalizable_INR/modules"
    modules.mkdir(parents=True)
    (modules / "softsplat.py").write_text(
        f"def softsplat():\n    return 'theirs'\nclass softsplat_func: pass\n{more}"
    )
    (folder / "gimm/nodes.py").write_text(
        "from .gimmvfi.generalizable_INR.modules.softsplat import softsplat\n"
        "class Node:\n    FUNCTION = 'load'\n    def load(self, model): return model.eval()\n"
    )


@pytest.mark.parametrize("more", ["", "def softsplat_twice(): pass"])
def test_gimm_gets_our_softsplat_before_the_pack_loads_unless_it_has_changed(tmp_path, more):
    write_gimm(tmp_path, more)
    lines = lines_of(f"""
        sys.path.append({str(tmp_path)!r})
        from gimm import nodes
        assert (nodes.softsplat.__module__ == "avkern.compat.vfi") == {not more}
        assert is_patched(nodes.Node().load(layer()))
    """)
    assert sum("left GIMM-VFI's softsplat alone" in line for line in lines) == bool(more)


def test_a_pack_that_was_imported_with_no_prestartup_script_is_taken_up(tmp_path):
    write_gimm(tmp_path)
    lines = lines_of(f"""
        del sys.meta_path[0]
        sys.path.append({str(tmp_path)!r})
        from gimm import nodes
        load_pack()
        nodes.Node().load(layer())
    """)
    assert lines[-1] == "avkern: Node, Sequential: patched conv_epilogue x1"


def test_a_node_that_never_shows_its_model_is_named_once(tmp_path):
    (tmp_path / "vfi_models").mkdir()
    (tmp_path / "vfi_models/some.py").write_text(
        "class Hiding:\n    FUNCTION = 'vfi'\n    def vfi(self, *models):\n"
        "        return [model.eval() for model in models]\n"
        "class Caching(Hiding):\n    vfi = Hiding.vfi\n"
    )
    lines = lines_of(f"""
        sys.path.append({str(tmp_path)!r})
        from vfi_models.some import Caching, Hiding
        Caching().vfi(layer()), Caching().vfi(), Hiding().vfi(), Hiding().vfi()
    """)
    assert lines[1:] == [
        "avkern: Caching, Sequential: patched conv_epilogue x1",
        "avkern: Hiding: not patched, as it does not call eval() on its model",
    ]


@pytest.mark.parametrize("fails", [False, True])
def test_a_nodes_later_collections_walk_only_its_own_objects_and_lose_none(tmp_path, fails):
    (tmp_path / "vfi_models").mkdir()
    (tmp_path / "vfi_models/some.py").write_text(
        "class Node:\n    FUNCTION = 'vfi'\n    def vfi(self, body): body()\n"
    )
    lines_of(f"""
        import contextlib, gc, weakref
        sys.path.append({str(tmp_path)!r})
        from vfi_models.some import Node
        def cycle():
            knot = layer()
            knot.me = [knot]
            return knot
        gc.disable()
        dead, kept, collect = weakref.ref(cycle()), [cycle()], gc.collect
        dropped = weakref.ref(kept[0])
        def body():
            everything = len(gc.get_objects())
            gc.collect()
            assert dead() is None and len(gc.get_objects()) < everything / 100
            kept.clear()
            frame = weakref.ref(cycle())
            gc.collect()
            assert frame() is None
            if {fails}:
                raise KeyError
        with contextlib.suppress(KeyError):
            Node().vfi(body)
        gc.collect()
        assert dropped() is None and gc.collect is collect
    """)


def test_it_keeps_the_registrys_rules():
    metadata = pytest.importorskip("tomllib").loads((PACK / "pyproject.toml").read_text())
    assert metadata["project"]["version"] == avkern.__version__
    assert (
        metadata["project"]["dependencies"] == (PACK / "requirements.txt").read_text().split()[-1:]
    )
    assert {"PublisherId", "DisplayName"} <= set(metadata["tool"]["comfy"])
    nodes = [node for file in PACK.rglob("*.py") for node in ast.walk(ast.parse(file.read_text()))]
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    names |= {node.name for node in nodes if isinstance(node, ast.alias)}
    assert "Path" in names and not names & {"eval", "exec", "subprocess", "pip"}


def make_zip(folder):
    if sys.platform != "linux":
        pytest.skip("releases are built on Linux")
    return subprocess.run([ROOT / "scripts/zip-comfyui", folder], capture_output=True, text=True)


def test_the_zip_installs_its_own_wheel_for_each_system_from_any_folder(tmp_path):
    version, systems = avkern.__version__, ["win_amd64", "manylinux_2_17_x86_64"]
    for system in systems:
        with zipfile.ZipFile(tmp_path / f"avkern-{version}-py3-none-{system}.whl", "w") as wheel:
            info = f"avkern-{version}.dist-info"
            wheel.writestr(
                f"{info}/METADATA", f"Metadata-Version: 2.1\nName: avkern\nVersion: {version}\n"
            )
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\n")
            wheel.writestr(f"{info}/RECORD", "")
            wheel.writestr("avkern/system", system)
    assert make_zip(tmp_path).returncode == 0
    with zipfile.ZipFile(tmp_path / f"ComfyUI-avkern-{version}.zip") as archive:
        archive.extractall(tmp_path / "custom nodes")
    pack = tmp_path / "custom nodes/ComfyUI-avkern"
    assert all((pack / file.relative_to(PACK)).exists() for file in PACK.rglob("*.py"))
    for system in systems:
        where = "--target", tmp_path / system, "--platform", system, "--only-binary=:all:"
        command = [sys.executable, "-m", "pip", "install", *where, "-r", pack / "requirements.txt"]
        subprocess.run(command, cwd=ROOT, check=True)
        assert (tmp_path / system / "avkern/system").read_text() == system


def test_no_zip_is_written_without_a_wheel(tmp_path):
    result = make_zip(tmp_path)
    assert result.returncode == 1 and "has no wheel of avkern" in result.stderr
    assert not list(tmp_path.iterdir())
