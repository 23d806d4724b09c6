"""Times a chunk of docs/streaming.md's recipe, and what a patched module costs the host."""

import argparse
import functools
import json
import pathlib
import re
import sys
import time
from collections.abc import Callable
from typing import Any

import cases
import torch
from models import wall_time

import avkern

sys.path.append(str(cases.ROOT / "tests"))
import decoders

CHUNK = 32


def host_time(call: Callable[[], object]) -> float:
    """In microseconds, for bursts that are too short to fill the GPU's queue."""

    def burst() -> float:
        torch.cuda.synchronize()
        began = time.perf_counter()
        for _ in range(100):
            call()
        return (time.perf_counter() - began) * 1e6 / 100

    return min(burst() for _ in range(20))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=pathlib.Path, help="also write the rows there")
    args, rows = parser.parse_args(), []
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    recipe: dict[str, Any] = {}
    page = (cases.ROOT / "docs" / "streaming.md").read_text("utf-8")
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], recipe)
    model, shape = decoders.bigvgan(frames=4000)
    model, mel = model.cuda().bfloat16(), torch.randn(shape).cuda().bfloat16()
    for form in ("unpatched", "patched"):
        if form == "patched":
            avkern.patch(model)
        calls = {
            "a chunk alone, with no context": functools.partial(model, mel[..., :CHUNK].clone()),
            "a chunk of the recipe": recipe["stream"](model, mel).__next__,
        }
        rows += [{"case": f"{name}, {form}", "ms": wall_time(x, True)} for name, x in calls.items()]

    plain = decoders.dac(32)[0].snake1.cuda().bfloat16()
    avkern.patch(plain)
    x, narrow = (torch.randn(1, channels, 64).cuda().bfloat16() for channels in (24, 2))
    launches = {
        "torch.add": functools.partial(torch.add, x, x),
        "a patched Snake": functools.partial(plain, narrow),
        "a patched alias-free Snake": functools.partial(model.activation_post, x),
    }
    rows += [{"case": name, "host us": host_time(launch)} for name, launch in launches.items()]
    print(*rows, sep="\n")
    if args.json:
        args.json.write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
