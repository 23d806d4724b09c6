"""Our results under DLPack's rules, and our structs against its official header."""

import ctypes
import shutil
import subprocess
from pathlib import Path

import pytest

np = pytest.importorskip("numpy")
torch = pytest.importorskip("torch")

import avkern
from test_arrays import Foreign

ROOT = Path(__file__).parents[2]


def name_of(capsule):
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    return get_name(("PyCapsule_GetName", ctypes.pythonapi))(capsule)


def test_a_result_is_versioned_on_request_and_writable():
    x = Foreign(np.ones(5))
    result = avkern.denoise_step(x, x, 0.25)
    assert name_of(result.__dlpack__()) == name_of(result.__dlpack__(max_version=(0, 8)))
    assert name_of(result.__dlpack__(max_version=(1, 2))) == b"dltensor_versioned"
    np.from_dlpack(result)[0] = 7
    assert torch.from_dlpack(result).tolist() == pytest.approx([7, *[0.5] * 4])


def test_our_structs_are_the_official_headers():
    official = Path(torch.__file__).parent / "include" / "ATen"
    if not shutil.which("cc") or "DLPackExchangeAPI" not in (official / "dlpack.h").read_text():
        pytest.skip("it needs a C compiler, and a PyTorch that has DLPack 1.3")
    includes = [f"-I{folder}" for folder in (official, ROOT, ROOT / "include")]
    subprocess.run(["cc", "-fsyntax-only", *includes, ROOT / "tests/abi/dlpack.c"], check=True)
