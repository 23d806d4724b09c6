"""Starts ComfyUI on the loopback interface, in a folder of its own, and runs workflows in it."""

import importlib.util
import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path
from typing import NamedTuple

import numpy
import psutil

HERE = Path(__file__).parent
PACK = HERE.parents[1] / "comfyui"
_PATIENCE = 1200  # seconds
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def source_of(module):
    """The folder on `sys.path` that has a module, or None."""
    spec = importlib.util.find_spec(module)
    return spec and Path(spec.origin or spec.submodule_search_locations[0]).absolute().parent


COMFYUI, VFI, GIMM = map(source_of, ("comfyui_version", "vfi_utils", "gimmvfi"))


def _environment(folders, **more):
    path = os.pathsep.join(dict.fromkeys(os.path.abspath(x) for x in folders))
    return {**os.environ, "PYTHONPATH": path, "HF_HUB_OFFLINE": "1", **more}


def _python_path():
    return list(filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))


def seed(folder, width, height, frames, tagged=True):
    """Writes the models and the inputs that the workflows name. seed.py says what `tagged` is."""
    command = [
        sys.executable,
        HERE / "seed.py",
        folder,
        *map(str, (width, height, frames, +tagged)),
    ]
    subprocess.run(command, env=_environment([*_python_path(), HERE.parent]), check=True)
    return folder


class Result(NamedTuple):
    values: numpy.ndarray | None
    calls: dict[str, int]
    error: str
    seconds: float
    cpu_seconds: float
    model_seconds: float  # of the nodes between `Again` and `Keep`; without `Keep`, of all


class Server:
    """A context manager. With `pack` None the node pack is absent; otherwise "first" or "last"."""

    def __init__(self, folder, seeded, pack, *options):
        self._folder, self._turns = folder, itertools.count()
        # ComfyUI takes the packs of one folder in any order, but the folders in order.
        ours, theirs = ("custom_nodes", "later") if pack == "first" else ("later", "custom_nodes")
        for name in ours, theirs, "web", "user", "output":
            (folder / name).mkdir(parents=True)
        for name in "models", "input":
            (folder / name).symlink_to(seeded / name)
        shutil.copy(HERE / "probe.py", folder / theirs)
        unwanted = shutil.ignore_patterns(".git", "ckpts", "__pycache__")
        for source in filter(None, (VFI, GIMM)):
            shutil.copytree(source, folder / theirs / source.name, ignore=unwanted)
        self.output, self.checkpoints = (
            folder / "output",
            VFI and folder / theirs / VFI.name / "ckpts",
        )
        if VFI:
            shutil.copytree(seeded / "ckpts", self.checkpoints)
        if pack:
            shutil.copytree(PACK, folder / ours / "ComfyUI-avkern", ignore=unwanted)
        paths = {"tests": {"custom_nodes": str(folder / "later")}}
        (folder / "paths.yaml").write_text(json.dumps(paths))
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self._command = [
            *(sys.executable, COMFYUI / "main.py", "--listen=127.0.0.1", f"--port={self._port}"),
            *(f"--base-directory={folder}", f"--front-end-root={folder / 'web'}"),
            *("--extra-model-paths-config", folder / "paths.yaml"),
            *(f"--database-url=sqlite:///{folder / 'comfyui.db'}", "--disable-api-nodes", *options),
        ]

    def __enter__(self):
        folders = [x for x in _python_path() if Path(x).absolute() not in (VFI, GIMM)]
        with open(self._folder / "log", "w") as log:
            self._process = psutil.Popen(
                self._command, env=_environment(folders), stdout=log, stderr=log, cwd=self._folder
            )
        try:
            self._wait(lambda: "To see the GUI" in self.log)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        if self._process.poll() is None:
            self._process.kill()
        self._process.wait()

    @property
    def log(self):
        return (self._folder / "log").read_text(errors="replace")

    def _wait(self, outcome):
        deadline = time.monotonic() + _PATIENCE
        while not (value := outcome()):
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"ComfyUI ended or hangs:\n{self.log[-4000:]}")
            time.sleep(0.1)
        return value

    def _ask(self, path, body=None):
        data = body and json.dumps(body).encode()
        with _direct.open(f"http://127.0.0.1:{self._port}/{path}", data, _PATIENCE) as reply:
            return json.load(reply)

    def run(self, workflow):
        kept = self.output / "result.npy"
        kept.unlink(missing_ok=True)
        before = sum(self._process.cpu_times()[:2])
        try:
            name = self._ask("prompt", {"prompt": workflow(next(self._turns))})["prompt_id"]
        except urllib.error.HTTPError as refusal:
            return Result(None, {}, refusal.read().decode(), 0, 0, 0)
        record = self._wait(lambda: self._ask(f"history/{name}"))[name]
        cpu_seconds = sum(self._process.cpu_times()[:2]) - before
        events = dict(record["status"]["messages"])
        stamps = [event["timestamp"] / 1000 for event in events.values()]
        failure = events.get("execution_error")
        seconds = max(stamps) - min(stamps)
        report = next((x for x in record["outputs"].values() if "calls" in x), None)
        return Result(
            numpy.load(kept) if kept.exists() else None,
            report["calls"][0] if report else {},
            "".join([*failure["traceback"], failure["exception_message"]]) if failure else "",
            seconds,
            cpu_seconds,
            report["seconds"][0] if report else seconds,
        )
