"""Times avkern beside eager PyTorch, torch.compile and the floor, at the shapes of real models."""

import argparse
import ctypes
import json
import pathlib
import re
import sys
from collections.abc import Callable

import cases
import torch
import torch._functorch.config
import workloads as w
from workloads import definitions

import avkern


def contender(name: str, work: w.Work) -> Callable[..., torch.Tensor] | None:
    """None where there is nothing to time."""
    function = getattr(avkern if name == "avkern" else definitions, work.op, None)
    if name == "avkern":
        return function
    if for_racing := work.hook("for_racing"):
        function = for_racing(function)
    if name == "eager":
        return function
    if for_compiler := work.hook("for_compiler"):
        function = for_compiler(function, work.wrt)
    torch.compiler.reset()
    return function and torch.compile(function, dynamic=False)


def keep_freed_memory() -> None:
    """Keeps glibc's page faults on fresh outputs out of the CPU's times."""
    trim_threshold, mmap_max = -1, -4
    ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
    ctypes.CDLL(None).mallopt(mmap_max, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=("cuda", "cpu"), default=default)
    parser.add_argument("--only", default="", help="a pattern for '<case> <type>'")
    parser.add_argument(
        "--peers", nargs="*", choices=("eager", "compile"), default=["eager", "compile"]
    )
    parser.add_argument("--json", type=pathlib.Path, help="also write the rows there, for chart.py")
    args = parser.parse_args()
    if args.device == "cpu" and sys.platform == "linux":
        keep_freed_memory()
    torch.set_default_device(args.device)
    torch.backends.cudnn.allow_tf32 = False
    torch._functorch.config.donated_buffer = False  # a compiled backward runs more than once
    machine, names = w.Machine(), ["avkern", *args.peers]
    print(f"{machine.name}; microseconds\n{'':40}" + "".join(f"{n:>11}" for n in ["floor", *names]))
    results = []
    for problem in cases.tagged("benchmark", args.device == "cuda"):
        case, dtype, work = problem["case"], problem["dtype"], w.Work(problem)
        if not re.search(args.only, f"{case} {dtype}") or not hasattr(avkern, work.op):
            continue
        times = {}
        for name in names:
            if function := contender(name, work):
                times[name], times["floor"] = machine.time(function, work)
        cells = (f"{times[n]:11.1f}" if n in times else f"{'-':>11}" for n in ["floor", *names])
        print(f"{case:31}{dtype:9}" + "".join(cells), flush=True)
        results.append({"case": case, "dtype": dtype, **times})
    if args.json:
        args.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
