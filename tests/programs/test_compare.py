"""The comparison with PyTorch, and its chart."""

import json
import pathlib
import subprocess
import sys
from xml.etree import ElementTree

import pytest

pytest.importorskip("torch")

BENCH = pathlib.Path(__file__).parents[2] / "bench"


def test_a_row_is_timed_and_drawn(tmp_path):
    rows, chart = tmp_path / "rows.json", tmp_path / "chart.svg"
    options = ["--device", "cpu", "--only", "first stage", "--peers", "eager", "--json", rows]
    subprocess.run([sys.executable, BENCH / "compare.py", *options], check=True)
    (row,) = json.loads(rows.read_text())
    assert row["floor"] > 0 and 0 < row["avkern"] < row["eager"]

    subprocess.run([sys.executable, BENCH / "chart.py", rows, chart], check=True)
    labels = {element.text for element in ElementTree.parse(chart).iter()}
    assert {"snake 10s first stage, float32", "avkern", "eager PyTorch"} <= labels
