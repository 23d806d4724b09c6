"""Holds the stand-in driver's log of a Windows run to that of a Linux run under Valgrind."""

import pathlib
import sys


def read(path):
    lines = pathlib.Path(path).read_text().splitlines()
    kernels = {line.split()[1] for line in lines if line.startswith("kernel ")}
    return kernels, [line for line in lines if not line.startswith(("kernel ", "library"))]


def agree(linux, windows):
    """A dot stands for padding, which holds anything."""
    return len(linux) == len(windows) and all(
        a == b or a == "." for a, b in zip(linux, windows, strict=True)
    )


(kernels, expected), (found, actual) = map(read, sys.argv[1:])
assert found == kernels, f"the kernels differ: {found ^ kernels}"
for linux, windows in zip(expected, actual, strict=True):
    assert linux == windows or agree(linux, windows), f"\nLinux:   {linux}\nWindows: {windows}"
launched = {line.split()[1] for line in actual if line.startswith("launch ")}
assert launched
print(f"{len(kernels)} kernels found by name; {len(actual)} calls of {len(launched)} of them agree")
