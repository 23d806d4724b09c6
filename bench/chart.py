"""Draws the rows that compare.py --json wrote as an SVG chart: each time over its row's floor."""

import argparse
import json
import math
import pathlib
from typing import Any
from xml.sax.saxutils import escape

SERIES = {  # later ones are drawn on top
    "eager": ("eager PyTorch", "#8c8c8c"),
    "compile": ("torch.compile", "#009e73"),
    "original": ("original kernel", "#e69f00"),
    "avkern": ("avkern", "#0060c0"),
}
WIDTH, LEFT, RIGHT, TOP, PITCH, DECADES = 860, 250, 30, 78, 20, 3


def place(ratio: float) -> float:
    return round(LEFT + (WIDTH - LEFT - RIGHT) * math.log10(ratio) / DECADES, 1)


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(words)}</text>'


def line(x1: float, y1: float, x2: float, y2: float, colour: str) -> str:
    return f'<path d="M{x1} {y1}L{x2} {y2}" stroke="{colour}"/>'


def dot(x: float, y: float, series: str) -> str:
    radius = 4 if series == "avkern" else 5.5
    return f'<circle cx="{x}" cy="{y}" r="{radius}" fill="{SERIES[series][1]}"/>'


def draw(rows: list[dict[str, Any]], title: str) -> str:
    bottom = TOP + PITCH * len(rows)
    parts = [
        '<rect width="100%" height="100%" fill="white"/>',
        text(12, 24, title, 'font-size="15" font-weight="bold"'),
    ]
    shown = [series for series in SERIES if any(series in row for row in rows)]
    for index, series in enumerate(reversed(shown)):
        parts += [
            dot(LEFT + 140 * index, 46, series),
            text(LEFT + 140 * index + 10, 50, SERIES[series][0]),
        ]
    for ratio in (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000):
        x = place(ratio)
        parts.append(line(x, TOP - 14, x, bottom - 6, "#444" if ratio == 1 else "#e4e4e4"))
        parts.append(
            text(x, bottom + 10, "floor" if ratio == 1 else f"{ratio}x", 'text-anchor="middle"')
        )
    for index, row in enumerate(rows):
        y = TOP + PITCH * index
        places = {s: place(min(row[s] / row["floor"], 10**DECADES)) for s in shown if s in row}
        parts.append(text(LEFT - 12, y + 4, f"{row['case']}, {row['dtype']}", 'text-anchor="end"'))
        parts.append(line(LEFT, y, max(places.values()), y, "#c8c8c8"))
        parts += [dot(x, y, series) for series, x in places.items()]
    size = f'viewBox="0 0 {WIDTH} {bottom + 24}" width="{WIDTH}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=pathlib.Path)
    parser.add_argument("chart", type=pathlib.Path)
    parser.add_argument(
        "--title", default="Time as a multiple of the hardware's floor (lower is better)"
    )
    args = parser.parse_args()
    args.chart.write_text(draw(json.loads(args.rows.read_text()), args.title), "utf-8")


if __name__ == "__main__":
    main()
