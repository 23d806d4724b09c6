"""The problems in tests/ops/<op>/case.c, as the built programs describe them."""

import json
import os
import pathlib
import shutil
import subprocess
import sys
from typing import Any

ROOT = pathlib.Path(__file__).resolve().parents[1]

Problem = dict[str, Any]  # a line of `avkern-problems list`


def program(name: str) -> str:
    """A program in AVK_TEST_PROGRAMS, or else in one of the checkout's usual builds."""
    chosen = os.environ.get("AVK_TEST_PROGRAMS")
    usual = [str(ROOT / "build" / build / "bin") for build in ("release", "run", "dev")]
    found = shutil.which(name, path=chosen or os.pathsep.join(usual))
    if not found:
        sys.exit(f"{name} is not built: run scripts/run, or set AVK_TEST_PROGRAMS to a build's bin")
    return found


def tagged(tag: str, gpu: bool) -> list[Problem]:
    command = [program("avkern-problems"), "list", tag, "gpu" if gpu else "cpu"]
    return [json.loads(line) for line in subprocess.check_output(command).splitlines()]


def settings(problem: Problem) -> dict[str, str]:
    return dict(word.split("=") for word in problem["spec"].split())


def shape_text(problem: Problem) -> str:
    return "\N{MULTIPLICATION SIGN}".join(map(str, problem["shape"]))
