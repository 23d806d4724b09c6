"""Looks for cliffs on a CUDA GPU: odd sizes, cropped views, other channel, tap and batch counts.

Each case is held to 1.5 times the goal of the nearest benchmark row, as a multiple of its own
floor, plus 4 microseconds. Ten times the batch may take eleven times as long.
"""

import argparse
import re
import sys
from collections.abc import Iterator

import torch
import workloads as w

import avkern

Case = tuple[str, w.Work, float]  # a name, the call, and the nearest row's goal


def variants(name: str, work: w.Work, goal: float, half_goal: float) -> Iterator[Case]:
    yield f"{name} cropped", work.but(cropped=True), goal
    yield f"{name} float16 cropped", work.but(cropped=True, dtype=torch.float16), half_goal


def sepconv() -> Iterator[Case]:
    shapes = [(1, c, 720, 1280, 51) for c in (1, 3, 4, 8)]
    shapes += [(1, 3, 720, 1280, k) for k in (5, 13, 31)]
    shapes += [(1, 4, 719, 1279, 51), (1, 4, 256, 448, 51), (16, 3, 128, 128, 51)]
    for shape in shapes:
        for label, wrt, goal in (
            ("", (), 2),
            (" d(ver,hor)", (1, 2), 2.5),
            (" d(all)", (0, 1, 2), 4),
        ):
            yield (
                f"sepconv {shape}{label}",
                w.sepconv(*shape).but(wrt=wrt),
                goal * max(shape[1] / 4, 1),
            )
    yield from variants("sepconv", w.sepconv(1, 4, 720, 1280, 51), 2, 2.2)


def costvol() -> Iterator[Case]:
    shapes = [(1, 32, 17 << k, 30 << k) for k in range(5)]
    shapes += [(2, 3, 272, 480), (1, 196, 136, 240), (2, 32, 271, 479), (16, 32, 64, 64)]
    for shape in shapes:
        work, small = w.volume("costvol", *shape), shape[0] * shape[2] * shape[3] < 1e5
        yield f"costvol {shape}", work, 2 if small else 1.45
        yield f"costvol {shape} d(all)", work.but(wrt=(0, 1)), 2
    yield from variants("costvol", w.volume("costvol", 4, 32, 272, 480), 1.45, 1.45)


def snake() -> Iterator[Case]:
    for shape in ((1, 768, 301), (1, 384, 15009), (1, 1, 4000001), (16, 192, 4096), (64, 768, 127)):
        work, small = w.snake(*shape), shape[0] * shape[1] * shape[2] < 1e7
        yield f"snake {shape}", work, 1.5 if small else 1.1
        yield f"snake {shape} float16", work.but(dtype=torch.float16), 1.5 if small else 1.35
        yield f"snake {shape} d(all)", work.but(wrt=(0, 1, 2)), 1.5
    yield from variants("snake", w.snake(8, 96, 60032), 1.1, 1.35)


def balancer() -> Iterator[Case]:
    for channels in (8, 50, 192, 513, 1920):
        rows = 400_000 // channels
        for shape, dim in (((rows, 64, channels), -1), ((64, channels, rows), 1)):
            yield f"balancer {shape} dim {dim}", w.balancer(shape, dim), 1.3
    yield "balancer (100, 64, 192)", w.balancer((100, 64, 192), -1), 1.3
    yield (
        "balancer (16, 384, 776, 19) float16",
        w.balancer((16, 384, 776, 19), 1).but(dtype=torch.float16),
        1.45,
    )
    yield from variants("balancer last", w.balancer((800, 64, 512), -1), 1.3, 1.45)
    yield from variants("balancer second", w.balancer((800, 64, 512), 1), 1.3, 1.45)


def denoise() -> Iterator[Case]:
    for shape in ((1, 4, 64, 64), (3, 15, 21, 89, 159)):
        yield f"denoise {shape}", w.denoise(*shape), 1.03
    yield from variants("denoise", w.denoise(4, 16, 21, 90, 160), 1.03, 1.08)


BATCHED = {
    "sepconv": lambda n: w.sepconv(n, 4, 256, 448, 51),
    "costvol": lambda n: w.volume("costvol", n, 32, 136, 240),
    "snake": lambda n: w.snake(n, 96, 60032),
    "balancer": lambda n: w.balancer((400 * n, 64, 512), -1),
    "denoise": lambda n: w.denoise(n, 16, 21, 90, 160),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern for the cases' names")
    only = re.compile(parser.parse_args().only)
    torch.set_default_device("cuda")
    machine, misses = w.Machine(), []

    def report(name: str, time: float, floor: float, limit: float) -> None:
        misses.append(time > limit)
        print(f"{name:52}{time:9.1f}{floor:9.1f}{limit:9.1f}{'  over' * misses[-1]}", flush=True)

    print(f"{machine.name + '; microseconds':52}{'time':>9}{'floor':>9}{'limit':>9}")
    for cases in (sepconv, costvol, snake, balancer, denoise):
        for name, work, goal in cases():
            if only.search(name):
                time, floor = machine.time(getattr(avkern, work.op), work)
                report(name, time, floor, 1.5 * goal * floor + 4)
    for name, batch in BATCHED.items():
        if only.search(name):
            one, ten = (machine.time(getattr(avkern, batch(n).op), batch(n)) for n in (1, 10))
            report(f"{name}, ten times the batch", *ten, 11 * one[0])
    print(f"{sum(misses)} of {len(misses)} are over their limit")
    sys.exit(any(misses))


if __name__ == "__main__":
    main()
