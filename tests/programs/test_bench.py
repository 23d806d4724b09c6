import json
import pathlib

import pytest

ON_CPU = ("avkern-bench", "--device", "cpu")


def test_the_list_has_devices_ops_and_kernels(run):
    output = run(*ON_CPU, "--list")
    for expected in ("cuda", "opencl", "balancer_backward", "kernels on cpu:", "reference"):
        assert expected in output


def test_each_shape_and_kernel_is_checked_and_timed(run, tmp_path):
    kernels = ("--kernel", "scalar", "--kernel", "reference")
    table = run(
        *ON_CPU, "--op", "costvol", "--shape", "C=3 H=8 W=20/21", *kernels, "--json", "rows.json"
    )
    rows = json.loads((tmp_path / "rows.json").read_text())
    assert [(row["case"], row["kernel"]) for row in rows] == [
        (f"C=3 H=8 W={width}", kernel) for width in (20, 21) for kernel in ("scalar", "reference")
    ]
    for row in rows:
        assert row["case"] in table
        assert 0 < row["error"] < 1e-6
        assert row["microseconds"] > 0 < row["floor_microseconds"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--op", "blur"], "no op named blur"),
        (["--type", "int8"], "unknown type int8"),
        (["--shape", "C=3"], "--shape needs --op"),
        (["--only", "nothing"], "no row matches"),
        (["--op", "sepconv", "--shape", "taps=3"], 'no setting "taps"'),
        (["--op", "sepconv", "--shape", "H=-4"], "negative size"),
    ],
)
def test_bad_arguments(run, arguments, message):
    assert message in run(*ON_CPU, *arguments, status=2)


def test_the_docs_tables_are_those_of_the_recorded_results(monkeypatch):
    monkeypatch.syspath_prepend(pathlib.Path(__file__).parents[2] / "bench")
    import tables

    for page in tables.PAGES:
        text = page.read_text(encoding="utf-8")
        assert "<!-- table:" in text
        assert tables.filled(text) == text
