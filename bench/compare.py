"""Times avkern beside eager PyTorch, torch.compile and the floor, at the shapes of real models."""

import argparse
import ctypes
import json
import pathlib
import re
from collections.abc import Callable, Iterator

import torch
import torch._functorch.config
import workloads as w
from workloads import definitions

import avkern


def rows(gpu: bool) -> Iterator[tuple[str, w.Work]]:
    def types(name: str, work: w.Work, *halves: torch.dtype) -> list[tuple[str, w.Work]]:
        return [(name, work), *((name, work.but(dtype=dtype)) for dtype in halves if gpu)]

    frame = w.sepconv(1, 4, 1080, 1920, 51) if gpu else w.sepconv(1, 4, 256, 448, 51)
    crop = w.sepconv(8, 4, 256, 256, 51) if gpu else w.sepconv(1, 4, 128, 128, 51)
    large = w.volume("costvol", 4 if gpu else 1, 32, 272, 480)
    audio = w.snake(8 if gpu else 1, 96, 60032)
    speech = (800, 64, 512) if gpu else (400, 32, 512)
    latent = w.denoise(4 if gpu else 1, 16, 21, 90, 160)
    yield from types("sepconv frame", frame, torch.float16)
    yield "sepconv crop d(ver,hor)", crop.but(wrt=(1, 2))
    yield "sepconv crop d(all)", crop.but(wrt=(0, 1, 2))
    yield "costvol small", w.volume("costvol", 1, 32, 136, 240)
    yield "costvol large", large
    yield "costvol large d(all)", large.but(wrt=(0, 1))
    yield from types("snake batch", audio, torch.float16, torch.bfloat16)
    yield "snake 10s first stage", w.snake(1, 768, 3752)
    yield "snake odd length", w.snake(1, 24, 240127)
    yield "snake batch d(x,a,b)", audio.but(wrt=(0, 1, 2))
    yield from types("balancer channels last", w.balancer(speech, -1), torch.float16)
    yield "balancer channels second", w.balancer(speech, 1)
    yield from types("denoise", latent, torch.bfloat16)
    yield "denoise d(all)", latent.but(wrt=(0, 1))
    yield "correlation", w.volume("correlation", 1, 32, 288, 480)
    yield "softsplat sum", w.softsplat(4, 1088, 1920, "sum")
    yield "softsplat soft", w.softsplat(64, 544, 960, "soft")
    yield "adacof", w.adacof(1152, 1920) if gpu else w.adacof(288, 480)


# As one expression each, these compile to far better code than their definitions do.
def whole_sepconv(x: torch.Tensor, ver: torch.Tensor, hor: torch.Tensor) -> torch.Tensor:
    windows = x.unfold(2, ver.shape[1], 1).unfold(3, hor.shape[1], 1)
    down, across = (taps.permute(0, 2, 3, 1)[:, None] for taps in (ver, hor))
    return (windows * down[..., None] * across[..., None, :]).sum((-1, -2))


def whole_costvol(one: torch.Tensor, two: torch.Tensor) -> torch.Tensor:
    windows = torch.nn.functional.pad(two, [4] * 4).unfold(2, 9, 1).unfold(3, 9, 1)
    return (one[:, :, None, None] - windows.permute(0, 1, 4, 5, 2, 3)).abs().mean(1).flatten(1, 2)


def contender(name: str, work: w.Work) -> Callable[..., torch.Tensor] | None:
    function: Callable[..., torch.Tensor] = getattr(
        avkern if name == "avkern" else definitions, work.op
    )
    if name != "compile":
        return function
    if work.op == "adacof" or (work.op == "sepconv" and 0 in work.wrt):
        return None  # minutes to compile; every window held in memory
    torch.compiler.reset()
    whole = {"sepconv": whole_sepconv, "costvol": whole_costvol}
    return torch.compile(whole.get(work.op, function), dynamic=False)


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
    if args.device == "cpu":
        keep_freed_memory()
    torch.set_default_device(args.device)
    torch.backends.cudnn.allow_tf32 = False
    torch._functorch.config.donated_buffer = False  # a compiled backward runs more than once
    machine, names = w.Machine(), ["avkern", *args.peers]
    print(f"{machine.name}; microseconds\n{'':34}" + "".join(f"{n:>11}" for n in ["floor", *names]))
    results = []
    for case, work in rows(args.device == "cuda"):
        dtype = str(work.dtype).removeprefix("torch.")
        if not re.search(args.only, f"{case} {dtype}"):
            continue
        times = {}
        for name in names:
            if function := contender(name, work):
                times[name], times["floor"] = machine.time(function, work)
        cells = (f"{times[n]:11.1f}" if n in times else f"{'-':>11}" for n in ["floor", *names])
        print(f"{case:25}{dtype:9}" + "".join(cells), flush=True)
        results.append({"case": case, "dtype": dtype, **times})
    if args.json:
        args.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
