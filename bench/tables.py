"""Writes the tables of docs/performance.md and README.md, and the chart, from bench/results/."""

import json
import pathlib
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import chart

ROOT = pathlib.Path(__file__).resolve().parents[1]
PAGES = (ROOT / "README.md", ROOT / "docs" / "performance.md")
HEADLINES = ("RIFE 4.26", "FILM", "IFRNet", "AMT", "RAFT", "DAC")  # the first model of each name

Row = dict[str, Any]


def load(name: str) -> list[Row]:
    return json.loads((ROOT / "bench" / "results" / f"{name}.json").read_text())


def figure(value: float | None) -> str:
    if value is None:
        return "\N{EN DASH}"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heads, ["---", *["--:"] * (len(heads) - 1)], *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def label(name: str, dtype: str) -> str:
    return name if dtype == "float32" else f"{name}, {dtype}"


def kernels(name: str, unit: float) -> str:
    rows = load(name)
    peers = [peer for peer in ("original", "eager", "compile") if any(peer in row for row in rows)]
    return table(
        ["case", "floor", "avkern", "\N{MULTIPLICATION SIGN} floor"]
        + [chart.SERIES[peer][0] for peer in peers],
        (
            [
                label(row["case"], row["dtype"]),
                figure(row["floor"] / unit),
            ]
            + [f"**{figure(row['avkern'] / unit)}**", f"{row['avkern'] / row['floor']:.2f}"]
            + [figure(row[peer] / unit) if peer in row else "" for peer in peers]
            for row in rows
        ),
    )


def models(name: str, keys: dict[str, str], only: Sequence[str] = ()) -> str:
    found = load(name)
    chosen = [next(x["model"] for x in found if x["model"].startswith(start)) for start in only]
    forms: dict[str, list[Row]] = {}
    for row in found:
        if not only or row["model"] in chosen:
            forms.setdefault(label(row["model"], row["dtype"]), []).append(row)

    def cell(rows: list[Row], key: str) -> str:
        values = [row.get(key) for row in rows]
        while values and values[-1] is None:
            values.pop()
        return " \N{RIGHTWARDS ARROW} ".join(map(figure, values))

    cells = ([model, *(cell(rows, key) for key in keys)] for model, rows in forms.items())
    return table(["model", *keys.values()], cells)


def devices() -> str:
    return table(
        ["case", "CUDA", "as sm_86", "no tensor cores", "OpenCL", "\N{MULTIPLICATION SIGN} that"],
        (
            [label(row["case"], row["dtype"])]
            + [figure(row[key]) for key in ("cuda", "sm_86", "plain", "opencl")]
            + [f"{row['opencl'] / row['plain']:.2f}"]
            for row in load("h200-devices")
        ),
    )


def listing(name: str, key: str, head: str) -> str:
    return table(["case", head], ([r["case"], figure(r[key])] for r in load(name) if key in r))


WHOLE = {"wall": "wall, ms", "gib": "peak GiB"}
DETAILS = {"device": "device, ms", "convolutions": "convolutions, ms", "decibels": "dB"}
TABLES: dict[str, Callable[[], str]] = {
    "headlines": lambda: models("h200-models", WHOLE, HEADLINES),
    "models": lambda: models("h200-models", WHOLE | DETAILS),
    "cpu models": lambda: models("cpu-models", {"wall": "wall, ms"}),
    "chunks": lambda: listing("h200-streaming", "ms", "ms"),
    "host": lambda: listing("h200-streaming", "host us", "microseconds of the host"),
    "cuda": lambda: kernels("h200-kernels", 1),
    "cpu": lambda: kernels("cpu-kernels", 1000),
    "avx512": lambda: kernels("avx512-kernels", 1000),
    "devices": devices,
}


def filled(page: str) -> str:
    """The page with each table between its two marks rewritten."""
    marks = r"(<!-- table: ([\w ]+) -->\n).*?(<!-- end -->)"
    return re.sub(marks, lambda x: f"{x[1]}{TABLES[x[2]]()}{x[3]}", page, flags=re.DOTALL)


def main() -> None:
    for page in PAGES:
        page.write_text(filled(page.read_text(encoding="utf-8")), encoding="utf-8")
    title = "Time as a multiple of an H200's floor (lower is better)"
    (ROOT / "docs" / "performance.svg").write_text(chart.draw(load("h200-kernels"), title), "utf-8")


if __name__ == "__main__":
    main()
