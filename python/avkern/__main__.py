"""Lists the devices, and checks every kernel of each, in every type, against float64 on the CPU."""

import argparse
import ctypes
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import avkern
from avkern._selfcheck import TOLERANCES

_BACKENDS = ("cuda", "opencl", "cpu")

# By a word of the reason that the card is not available.
_REMEDIES = {
    "no cuda backend": "Install a release's wheel, or build again with CMAKE_ARGS=-DAVK_CUDA=ON.",
    "needs 7.5": "No build serves this card through CUDA. Models keep their own code on it.",
    "needs a build": "Update the NVIDIA driver, or install a release's wheel.",
    "": "Update or reinstall the NVIDIA driver.",
}


def _apart(*arguments: str) -> Any:
    """What `_selfcheck` finds in a process of its own, which a driver may abort."""
    command = [sys.executable, "-m", "avkern._selfcheck", *arguments]
    child = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if child.returncode == 0:
        return json.loads(child.stdout.splitlines()[-1])
    last_words = child.stderr.strip().splitlines()[-1:]
    return {"faults": [f"the check ended with status {child.returncode}", *last_words]}


def _in_every_type(device: str) -> dict[str, Any]:
    """The types run side by side, since an OpenCL driver takes a minute or more to build each."""
    with ThreadPoolExecutor(len(TOLERANCES)) as pool:
        parts = list(pool.map(lambda dtype: _apart(device, dtype), TOLERANCES))
    ran, idle, faults = (
        dict.fromkeys(item for part in parts for item in part.get(key, ()))
        for key in ("ran", "idle", "faults")
    )
    reasons = [part["unavailable"] for part in parts if "unavailable" in part]
    if reasons and not (ran or faults):
        return {"unavailable": reasons[0]}
    return {"ran": ran, "idle": [x for x in idle if x not in ran], "faults": [*faults, *reasons]}


def _has_nvidia_card() -> bool:
    """Asks the driver, as a build without the CUDA backend cannot."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return not (driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) or not count.value)


def _check(name: str, description: str = "", reason: str = "", **_: object) -> bool:
    """Prints a device's row, and returns whether all is well."""
    print(f"{name:10}{description}{': ' * bool(description)}", end="", flush=True)
    found = {"unavailable": reason} if reason else _in_every_type(name)
    if reason := found.get("unavailable", ""):
        print(f"not available: {reason}")
        if not (name.startswith("cuda") and _has_nvidia_card()):
            return True
        remedy = next(remedy for word, remedy in _REMEDIES.items() if word in reason)
        print(f"{'':10}FAILED: this build cannot serve the NVIDIA card. {remedy}")
        return False
    print("FAILED" if found["faults"] else f"all {len(found['ran'])} kernels pass")
    for fault in dict.fromkeys(found["faults"]):
        print(f"{'':10}{fault}")
    if found.get("idle"):
        print(f"{'':10}not used on this device: {', '.join(found['idle'])}")
    return not found["faults"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m avkern", description=__doc__)
    parser.add_argument("backends", nargs="*", help="cuda, opencl or cpu; by default all three")
    backends = parser.parse_args().backends or _BACKENDS
    for backend in set(backends) - set(_BACKENDS):
        parser.error(f"{backend!r} is none of cuda, opencl and cpu")
    print(f"avkern {avkern.__version__}")
    devices = _apart()
    if isinstance(devices, dict):  # a driver aborted the listing, and will abort its own row
        devices = [{"name": backend} for backend in _BACKENDS]
    devices = [device for device in devices if device["name"].startswith(tuple(backends))]
    if any(device["name"].startswith("opencl") and device.get("available") for device in devices):
        print("OpenCL's first check can take minutes, while the driver builds the programs.")
    results = [_check(**device) for device in devices]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
