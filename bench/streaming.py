"""Times a chunk of docs/streaming.md's recipe, and what a patched module costs the host."""

import functools
import re
import sys
import time
from collections.abc import Callable
from typing import Any

import cases
import torch
from models import measure, wall_time

import avkern

sys.path.append(str(cases.ROOT / "tests"))
import decoders

CHUNK, WINDOW = 32, 108


def host_time(call: Callable[[], object]) -> float:
    """In microseconds, for bursts that are too short to fill the GPU's queue."""

    def burst() -> float:
        torch.cuda.synchronize()
        began = time.perf_counter()
        for _ in range(200):
            call()
        return (time.perf_counter() - began) * 1e6 / 200

    return min(burst() for _ in range(20))


def main() -> None:
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    recipe: dict[str, Any] = {}
    page = (cases.ROOT / "docs" / "streaming.md").read_text()
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], recipe)
    model, shape = decoders.bigvgan(frames=4000)
    model, mel = model.cuda().bfloat16(), torch.randn(shape).cuda().bfloat16()
    for form in ("unpatched", "patched"):
        if form == "patched":
            avkern.patch(model)
        for frames in (CHUNK, WINDOW):
            call = functools.partial(model, mel[..., :frames].clone())
            print(f"{form:10}{frames:4} frames, no graph", measure(call, True, False))
        chunks = recipe["stream"](model, mel)
        print(f"{form:10} a chunk of the recipe: {wall_time(chunks.__next__, True):.2f} ms")

    plain = decoders.dac(32)[0].snake1.cuda().bfloat16()
    avkern.patch(plain)
    x, narrow = (torch.randn(1, channels, 64).cuda().bfloat16() for channels in (24, 2))
    calls = {
        "torch.sin": functools.partial(torch.sin, x),
        "torch.add": functools.partial(torch.add, x, x),
        "a patched Snake": functools.partial(plain, narrow),
        "a patched alias-free Snake": functools.partial(model.activation_post, x),
    }
    for name, launch in calls.items():
        print(f"{name:28}{host_time(launch):6.1f} us of the host")


if __name__ == "__main__":
    main()
