"""Fixtures for what a machine may lack. With AVK_TEST_REQUIRE=cuda,opencl a lack is a failure."""

import os
import sys
from pathlib import Path

import pytest

import avkern
from avkern import _native


def missing(backend, reason):
    if backend in os.environ.get("AVK_TEST_REQUIRE", ""):
        pytest.fail(f"{backend} is required: {reason}")
    pytest.skip(reason)


def need_backend(backend):
    found = [device for device in avkern.devices() if device.name.startswith(backend)]
    if not any(device.available for device in found):
        missing(backend, found[0].reason)
    return backend


@pytest.fixture(autouse=True)
def default_device(monkeypatch):
    monkeypatch.delenv("AVK_DEVICE", raising=False)


@pytest.fixture
def cuda_backend():
    return need_backend("cuda")


@pytest.fixture
def opencl():
    return need_backend("opencl")


@pytest.fixture(params=["cuda", "opencl"])
def other_backend(request):
    return need_backend(request.param)


@pytest.fixture
def cuda(cuda_backend):
    if not pytest.importorskip("torch").cuda.is_available():
        missing("cuda", "PyTorch finds no GPU")
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """Each of PyTorch's devices."""
    return request.getfixturevalue("cuda") if request.param == "cuda" else "cpu"


@pytest.fixture
def stand_in_driver():
    """The environment in which a fresh process finds tests/cuda's driver for NVIDIA's."""
    programs = Path(os.environ.get("AVK_TEST_PROGRAMS", "build/dev/bin"))
    folder = programs.absolute().parent / "lib" / "stand_in"
    if sys.platform != "linux" or not folder.exists():
        pytest.skip("this build has no stand-in for NVIDIA's driver")
    return {"LD_LIBRARY_PATH": str(folder)}


@pytest.fixture
def cupy(cuda_backend):
    return pytest.importorskip("cupy")


@pytest.fixture
def library_calls(monkeypatch):
    """The context and the operands of each call that reaches the library."""
    calls, run = [], _native.run

    def record(context, op, operands, *rest):
        calls.append((context, operands))
        run(context, op, operands, *rest)

    monkeypatch.setattr(_native, "run", record)
    return calls
