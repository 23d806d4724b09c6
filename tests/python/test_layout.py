"""An op lives in its own folders, so that adding one edits few other files."""

import shutil
import subprocess
from pathlib import Path

import pytest

from avkern._table import OPS

ROOT = Path(__file__).parents[2]
LIBRARY = ("backends", "bench", "cmake", "core", "include", "python", "tests/c", "tests/kit")
OWN = {"costvol": "volume", "correlation": "volume"}  # where two ops share a folder


# A warp is also CUDA's word for 32 threads.
@pytest.mark.parametrize("op", [x for x in OPS if x != "warp" and not x.endswith("_backward")])
def test_few_other_files_name_an_op(op):
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("needs git and a checkout")
    others = [f":!*/ops/*{name}*" for name in (op, OWN.get(op, op))] + [":!*.json"]
    search = ["git", "grep", "-lw", op, "--", *LIBRARY, *others]
    names = subprocess.check_output(search, cwd=ROOT, text=True).splitlines()
    assert "core/op_list.h" in names
    assert len(names) <= 8, names
