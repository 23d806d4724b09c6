"""The node pack in a real ComfyUI server on the CPU, against the same server without it.

ComfyUI must be on PYTHONPATH, and so may ComfyUI-Frame-Interpolation and ComfyUI-GIMM-VFI be.
"""

import functools
import importlib.util
import re

import pytest

pytest.importorskip("comfyui_version", reason="ComfyUI is not on PYTHONPATH")

import numpy
import torch

import avkern
from comfy_host import server, workflows

# The op that shows the fast path to have run, and the model's name in the log.
OWN = {
    "rife": ("warp_blend", "IFNet"),
    "film": ("warp", "FILMNet"),
    "raft": ("correlation_lookup", "RAFT"),
    "oobleck": ("snake", "AudioOobleckVAE"),
    "mmaudio": ("alias_free_snake", "AudioAutoencoder"),
}
PLAIN = {"RIFE VFI": "warp_blend", "IFRNet VFI": "warp", "AMT VFI": "correlation_lookup"}
OF_CUPY = {"M2M VFI": "softsplat", "Sepconv VFI": "sepconv", "GIMM-VFI": "softsplat"}


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    seeded = server.seed(tmp_path_factory.mktemp("seeded"), 192, 128, 2)
    return lambda pack: server.Server(tmp_path_factory.mktemp("comfyui"), seeded, pack, "--cpu")


@pytest.fixture(scope="module")
def without(start):
    with start(None) as running:
        yield running


@pytest.fixture(scope="module")
def last(start):
    with start("last") as running:
        yield running


@pytest.fixture(scope="module")
def first(start):
    with start("first") as running:
        yield running


def need_pack(name):
    if not (server.GIMM if name == "GIMM-VFI" else server.VFI):
        pytest.skip(f"the pack of {name} is not on PYTHONPATH")


def assert_alike(ours, theirs):
    """To a quarter of one of a picture's 256 levels."""
    assert not ours.error and not theirs.error, ours.error + theirs.error
    assert ours.values.shape == theirs.values.shape and theirs.values.std() > 0
    assert abs(ours.values - theirs.values).max() <= 1e-3 * abs(theirs.values).max()


def test_the_start(last):
    assert last.log.count(f"avkern {avkern.__version__} is on, with cpu") == 1
    assert not re.search("Torch already imported|avkern: left|Unable to parse pyproject", last.log)


@pytest.mark.parametrize("name", OWN)
def test_comfyuis_own_models(name, last, without):
    (op, model), seen = OWN[name], len(last.log)
    for _ in range(2):  # as it is loaded, and from ComfyUI's cache
        ours = last.run(workflows.ALL[name])
        assert ours.calls.get(op), ours.error
    assert_alike(ours, without.run(workflows.ALL[name]))
    assert len(re.findall(f"avkern: .*{model}: patched", last.log[seen:])) == 1


def test_a_video_file_to_a_video_file(last):
    import av

    assert not last.run(workflows.whole_rife).error
    (saved,) = last.output.glob("*.mp4")
    with av.open(saved) as video:
        assert len(list(video.decode(video=0))) == 3


@pytest.mark.parametrize("name", ["rife", "film"])
def test_offloaded_weights_give_the_same_and_the_log_says_why_it_is_slower(name, first, without):
    ours = first.run(functools.partial(workflows.interpolation, name, offloaded=True))
    assert_alike(ours, without.run(workflows.ALL[name]))
    assert "warp_blend" not in ours.calls
    assert first.log.count(f"{OWN[name][1]}: layers whose weights ComfyUI has offloaded") == 1


@pytest.mark.parametrize("name", PLAIN)
def test_the_interpolation_pack_loads_checkpoints_from_a_gpu(name, first, last, without):
    need_pack(name)
    if not torch.cuda.is_available():
        assert "on a CUDA device" in without.run(workflows.ALL[name]).error
    for file in without.checkpoints.rglob("*.pth"):
        file.with_suffix(".kept").write_bytes(file.read_bytes())
        torch.save(torch.load(file, map_location="cpu"), file)
    theirs = without.run(workflows.ALL[name])
    for file in without.checkpoints.rglob("*.kept"):
        file.replace(file.with_suffix(".pth"))
    for running in first, last, last:
        ours = running.run(workflows.ALL[name])
        assert_alike(ours, theirs)
        assert ours.calls.get(PLAIN[name])
    assert "conv_epilogue" not in ours.calls or name == "RIFE VFI"  # no second trial


@pytest.mark.parametrize("name", OF_CUPY)
def test_cupy_is_not_needed_whichever_pack_loads_first(name, first, last, without):
    need_pack(name)
    one, two = (running.run(workflows.ALL[name]) for running in (first, last))
    assert_alike(one, two)
    assert one.calls.get(OF_CUPY[name]) and two.calls.get(OF_CUPY[name])
    assert numpy.isfinite(one.values).all() and len(one.values) == 3
    if not importlib.util.find_spec("cupy"):
        assert without.run(workflows.ALL[name]).error and "No module named 'cupy'" in without.log
