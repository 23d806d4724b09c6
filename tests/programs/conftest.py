import os
import pathlib
import subprocess

import pytest


@pytest.fixture(scope="session")
def programs():
    folder = os.environ.get("AVK_TEST_PROGRAMS")
    if not folder:
        pytest.skip("set AVK_TEST_PROGRAMS to a build's bin folder")
    return pathlib.Path(folder).resolve()


@pytest.fixture
def run(programs, tmp_path):
    """Runs one of the built programs in the test's folder, and checks its exit status."""

    def run(name, *arguments, status=0):
        command = [programs / name, *map(str, arguments)]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert result.returncode == status, result.stderr
        return result.stdout + result.stderr

    return run
