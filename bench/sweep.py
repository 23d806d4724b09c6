"""Looks for cliffs on a CUDA GPU: odd sizes, cropped views, other channel, tap and batch counts.

The cases are the specs tagged SWEEP and SCALING in tests/ops/<op>/case.c. Each is held to 1.5 times
its goal, which is a multiple of its floor, plus 4 microseconds. Ten times the batch may take eleven
times as long.
"""

import argparse
import json
import pathlib
import re
import sys

import cases
import torch
import workloads as w

import avkern


def name_of(problem: cases.Problem) -> str:
    """The op, its first input's shape, its gradients, and what else sets the case apart."""
    first, *others = (x for x in problem["inputs"] if x["dtype"])
    words = [problem["op"], cases.shape_text(first)]
    if trained := [x["name"] for x in (first, *others) if x["trained"]]:
        words.append(f"d({','.join(trained)})")
    settings = cases.settings(problem)
    words += [f"{key}={settings[key]}" for key in problem["scalars"] if key.endswith("_dim")]
    words += [problem["dtype"]] * (problem["dtype"] != "float32")
    return " ".join(words + ["cropped"] * (settings.get("cropped") == "1"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern for the cases' names")
    parser.add_argument("--json", type=pathlib.Path, help="also write the cases there")
    args = parser.parse_args()
    torch.set_default_device("cuda")
    machine, rows = w.Machine(), []

    def time(problem: cases.Problem) -> tuple[float, float]:
        return machine.time(getattr(avkern, problem["op"]), w.Work(problem))

    def report(name: str, time: float, floor: float, limit: float) -> None:
        rows.append({"case": name, "time": time, "limit": limit})
        print(
            f"{name:64}{time:9.1f}{floor:9.1f}{limit:9.1f}{'  over' * (time > limit)}", flush=True
        )

    print(f"{machine.name + '; microseconds':64}{'time':>9}{'floor':>9}{'limit':>9}")
    for problem in cases.tagged("sweep", gpu=True):
        if re.search(args.only, name_of(problem)):
            taken, floor = time(problem)
            report(name_of(problem), taken, floor, 1.5 * problem["goal"] * floor + 4)
    pairs = cases.tagged("scaling", gpu=True)
    for one, ten in zip(pairs[::2], pairs[1::2], strict=True):
        if re.search(args.only, name_of(one)):
            report(f"{name_of(one)}, ten times the batch", *time(ten), 11 * time(one)[0])
    if args.json:
        args.json.write_text(json.dumps(rows, indent=1))
    over = sum(row["time"] > row["limit"] for row in rows)
    print(f"{over} of {len(rows)} are over their limit")
    sys.exit(over > 0)


if __name__ == "__main__":
    main()
