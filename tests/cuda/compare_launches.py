"""Holds the stand-in driver's log of a Windows run to that of a Linux run.

    compare_launches.py PARAMETERS.json LINUX.log WINDOWS.log

Padding holds anything, so only the bytes that parameters.py lists are compared. A member that a
launch leaves uninitialised therefore fails.
"""

import json
import pathlib
import sys

USED = json.loads(pathlib.Path(sys.argv[1]).read_text())


def without_padding(line):
    if not line.startswith("launch "):
        return line
    _, kernel, grid, *parameters = line.split()
    pairs = zip(map(bytes.fromhex, parameters), USED[kernel], strict=True)
    return " ".join(["launch", kernel, grid, *(bytes(x[i] for i in at).hex() for x, at in pairs)])


def read(path):
    lines = pathlib.Path(path).read_text().splitlines()
    kernels = {line.split()[1] for line in lines if line.startswith("kernel ")}
    return kernels, [without_padding(x) for x in lines if not x.startswith(("kernel ", "library"))]


(kernels, expected), (found, actual) = map(read, sys.argv[2:])
assert found == kernels, f"the kernels differ: {found ^ kernels}"
for linux, windows in zip(expected, actual, strict=True):
    assert linux == windows, f"\nLinux:   {linux}\nWindows: {windows}"
launched = {line.split()[1] for line in actual if line.startswith("launch ")}
assert launched
print(f"{len(kernels)} kernels found by name; {len(actual)} calls of {len(launched)} of them agree")
