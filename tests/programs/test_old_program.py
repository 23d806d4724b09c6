"""A C program compiled against the headers of release 1.0.0 gives that release's results."""

import os
import pathlib
import subprocess

import pytest

OLD = pathlib.Path(__file__).parents[1] / "abi" / "1.0.0"


def rows(text):
    return [(name, *map(float, rest)) for name, *rest in map(str.split, text.splitlines())]


@pytest.mark.parametrize("device", ["cpu", "opencl", "cuda"])
def test_the_results_are_the_same(programs, tmp_path, device):
    libraries = programs.parent / "lib"
    links = [f"-L{libraries}", "-lavkern", "-lm", f"-Wl,-rpath,{libraries}"]
    subprocess.run(["cc", "-std=c11", OLD / "program.c", *links], cwd=tmp_path, check=True)
    environment = os.environ | {"AVK_DEVICE": device}
    result = subprocess.run(
        [tmp_path / "a.out"], env=environment, capture_output=True, text=True, check=False
    )
    required = ["cpu", *os.environ.get("AVK_TEST_REQUIRE", "").split(",")]
    if result.stderr.startswith("avk_open_with") and device not in required:
        pytest.skip(result.stderr)
    assert result.returncode == 0, result.stderr
    expected = rows((OLD / "results.txt").read_text())
    for ours, theirs in zip(rows(result.stdout), expected, strict=True):
        assert ours == pytest.approx(theirs, abs=1e-5 * theirs[1])
