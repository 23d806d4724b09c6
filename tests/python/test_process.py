"""Importing, installing, threads and forks."""

import importlib.util
import shutil
import sys
import threading
import time

import pytest

np = pytest.importorskip("numpy")

import avkern
import fresh

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")

CALL = """
import avkern, numpy
x = numpy.ones((2, 3), "float32")
assert abs(avkern.denoise_step(x, x, 0.25) - 0.5).max() < 1e-6
"""


def test_importing_imports_no_array_library():
    fresh.run("""
        import sys
        from avkern import *
        assert not {"torch", "numpy", "cupy", "triton"} & set(sys.modules)
    """)


def test_numpy_is_enough_and_nothing_is_compiled():
    bare = "import sys; sys.modules.update(torch=None, cupy=None, triton=None)"
    assert fresh.run(bare + CALL, PATH="", CUDA_HOME="/nowhere") == ""


def test_four_processes_import_a_read_only_installation(tmp_path):
    def files():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}

    shutil.copytree(
        fresh.PACKAGE,
        tmp_path / "avkern",
        ignore=shutil.ignore_patterns("__pycache__"),
        copy_function=shutil.copyfile,  # the default needs CopyFile2, which Wine 8 lacks
    )
    if (libraries := fresh.PACKAGE.with_suffix(".libs")).exists():  # as a wheel has
        shutil.copytree(libraries, tmp_path / libraries.name)
    for path in files():
        path.chmod(0o555)
    before, place = files(), str(tmp_path)
    code = f"{CALL}assert avkern.__file__.startswith({place!r})"
    # -B, since permissions do not stop root from writing bytecode.
    processes = [
        fresh.start("-B", "-c", code, PYTHONPATH=place, HOME=place, TMPDIR=place) for _ in range(4)
    ]
    assert [fresh.finish(process) for process in processes] == [""] * 4
    assert files() == before


@on_linux
def test_the_extension_is_for_the_stable_abi_and_links_no_framework():
    path = fresh.PACKAGE / "_native.abi3.so"
    assert path.samefile(avkern._native.__file__)
    maps = fresh.run("import avkern; print(open('/proc/self/maps').read())")
    assert path.name in maps
    assert not any(name in maps for name in ("libtorch", "libcuda", "libOpenCL"))


def test_without_a_gpu_the_automatic_choice_moves_on():
    code = """
import avkern
cuda = avkern.devices()[0]
assert not cuda.available and cuda.reason
avkern.use("auto")
"""
    fresh.run(code + CALL, CUDA_VISIBLE_DEVICES="")


def test_a_newer_card_runs_the_ptx_or_is_told_what_it_needs(cuda_backend):
    """The driver is made to ignore the machine code. A build for one card may have no PTX."""
    code = """
import avkern
try:
    avkern.use("cuda")
except RuntimeError as error:
    assert "driver for CUDA" in str(error)
    avkern.use("auto")
"""
    fresh.run(code + CALL, CUDA_FORCE_PTX_JIT="1")


def test_other_threads_run_during_a_call():
    x, taps = np.ones((1, 1, 306, 306)), np.ones((1, 51, 256, 256))
    state = []

    def work():
        state.append("started")
        avkern.sepconv(x, taps, taps)
        state.append("finished")

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that a thread runs until it lets go of the GIL
    try:
        (thread := threading.Thread(target=work)).start()
        while not state:
            time.sleep(0.001)
        seen = list(state)
    finally:
        sys.setswitchinterval(interval)
    thread.join()
    assert seen == ["started"]


@needs_torch
def test_one_thread_splats_more_pixels_than_a_float_counts():
    """Two far pixels in each row make the thread's band as tall as it can be."""
    fresh.run("""
        import avkern, torch

        torch.set_num_threads(1)
        side = 4200
        x, flow = torch.rand(1, 1, side, side), torch.zeros(1, 2, side, side)
        rows = torch.arange(side)
        flow[0, 1, :, 0], flow[0, 1, :, 1] = -0.5 - rows, side - 1 - rows
        assert torch.equal(avkern.softsplat(x, flow)[..., 2:], x[..., 2:])
    """)


@needs_torch
@pytest.mark.parametrize("imports", ["avkern, torch", "torch, avkern"])
@on_linux
def test_pytorchs_threads_and_forked_workers_in_either_import_order(imports):
    fresh.run(f"""
        import os, {imports}

        def thread_count():
            return len(os.listdir("/proc/self/task"))

        torch.set_num_threads(1)
        x, before = torch.rand(1, 32, 128, 128), thread_count()
        expected = avkern.costvol(x, x)
        assert thread_count() == before
        torch.set_num_threads(5)
        before = thread_count()
        result = avkern.costvol(x, x)
        assert thread_count() == before + 4
        assert torch.equal(result, expected)  # may start the pool of PyTorch's own copy of libgomp

        def collate(_):
            torch.set_num_threads(2)
            return avkern.costvol(x, x).numpy().tobytes()

        loader = torch.utils.data.DataLoader(
            range(2), collate_fn=collate, num_workers=2, timeout=120, multiprocessing_context="fork"
        )
        assert list(loader) == [expected.numpy().tobytes()] * 2
    """)


@pytest.mark.parametrize("imports", ["avkern, numpy", "torch, numpy, avkern"])
def test_two_cuda_runtimes_in_either_import_order(cuda, imports):
    fresh.run(f"""
        import {imports}
        with avkern.use("cuda"):
            expected = avkern.denoise_step(numpy.ones(4), numpy.ones(4), 0.25)
        import torch
        x = torch.ones(4, dtype=torch.float64, device="cuda")
        assert avkern.denoise_step(x, x + 0, 0.25).tolist() == expected.tolist()
    """)
