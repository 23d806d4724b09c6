"""Looks for cliffs: values and long thin shapes that cost over five times the usual time.

It changes each op's benchmark rows in every way that their settings allow, on any device, and
compares each time, as a multiple of its floor, with the row's own.
"""

import argparse
import json
import pathlib
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator

import cases

MOST, THIN = 5, 8

# For a row that has the setting, the changes to try.
VALUES = {
    "motion": [
        "motion=rough reach=40",
        "motion=smooth reach=300",
        "motion=smooth reach=1e5",
        "motion=wild",
    ],
    "density": ["density=0", "density=0.000003", "density=1", "grey=1"],
}


def changes(problem: cases.Problem) -> Iterator[str]:
    settings, is_forward = cases.settings(problem), problem["own op"] == problem["op"]
    first = problem["inputs"][0]["name"] if is_forward else "grad_output"
    yield from (f"{first}.scale={scale}" for scale in ("1e-40", "nan"))
    yield from (change for key, tried in VALUES.items() if key in settings for change in tried)
    for one, other in ("HW", "WH", "TC"):
        if one in settings and other in settings:
            long = int(settings[one]) * int(settings[other]) // THIN
            yield f"{one}={THIN} {other}={long}"


def multiples(op: str, dtype: str, specs: list[str], device: str) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, "rows.json")
        command = [cases.program("avkern-bench"), "--no-check", "--device", device, "--op", op]
        command += ["--type", dtype]
        shapes = [word for spec in specs for word in ("--shape", spec)]
        subprocess.run([*command, *shapes, "--json", path], check=True, stdout=subprocess.DEVNULL)
        return [
            row["microseconds"] / row["floor_microseconds"] for row in json.loads(path.read_text())
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--only", default="", help="a pattern for the rows' names")
    parser.add_argument("--json", type=pathlib.Path, help="also write the cases there")
    args, rows = parser.parse_args(), []
    for problem in cases.tagged("benchmark", gpu=args.device != "cpu"):
        if not re.search(args.only, problem["case"]):
            continue
        tried = list(changes(problem))
        specs = [f"{problem['own spec']} {change}".strip() for change in ("", *tried)]
        usual, *others = multiples(problem["own op"], problem["dtype"], specs, args.device)
        for change, multiple in zip(tried, others, strict=True):
            ratio = multiple / usual
            case, dtype = problem["case"], problem["dtype"]
            rows.append({"case": case, "dtype": dtype, "change": change, "ratio": ratio})
            print(
                f"{case:31}{dtype:9}{change:28}{ratio:7.1f}{'  cliff' * (ratio > MOST)}",
                flush=True,
            )
    if args.json:
        args.json.write_text(json.dumps(rows, indent=1))
    cliffs = sum(row["ratio"] > MOST for row in rows)
    print(f"{cliffs} of {len(rows)} are cliffs")
    sys.exit(cliffs > 0)


if __name__ == "__main__":
    main()
