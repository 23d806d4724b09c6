"""Running Python in a process of its own, for what happens once or is set by the environment."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import avkern

PACKAGE = Path(avkern.__file__).absolute().parent


def start(*arguments, **environment):
    environment = {**os.environ, "PYTHONPATH": str(PACKAGE.parent), **environment}
    return subprocess.Popen(
        [sys.executable, *arguments],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process, status=0):
    """Returns what the process printed."""
    try:
        output = process.communicate(timeout=300)[0]
    finally:
        process.kill()
    assert process.returncode == status, output
    return output


def run(code, **environment):
    return finish(start("-c", textwrap.dedent(code), **environment))
