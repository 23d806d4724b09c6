"""`python -m avkern`."""

import json
import os

import pytest

import avkern
import fresh
from avkern import __main__, _native, _selfcheck


def test_every_kernel_runs_and_passes_on_every_device():
    output = fresh.finish(fresh.start("-m", "avkern"))
    for device in avkern.devices():
        (line,) = (line for line in output.splitlines() if line.startswith(f"{device.name} "))
        assert line.endswith("kernels pass" if device.available else device.reason)
    is_older_card = avkern.devices()[0].available and "NVIDIA H" not in output
    assert is_older_card or "not used" not in output


def test_wrong_values_are_noticed_in_each_kernel_and_type(monkeypatch):
    def only_in_float64(context, op, operands, *rest):
        if operands[0][2] == dict(_native.types)["float64"]:
            run(context, op, operands, *rest)

    run = _native.run
    monkeypatch.setattr(_native, "run", only_in_float64)
    found = _selfcheck.check("cpu")
    assert len(found["faults"]) == 3 * len(found["ran"]) >= 6 * len(_native.table())


@pytest.mark.parametrize("while_listing", [False, True])
def test_a_driver_that_aborts_costs_only_its_row(tmp_path, while_listing):
    fatal = ("opencl", "listing")[: 1 + while_listing]
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        "words = sys.orig_argv[3:] or ['listing']\n"
        f"if sys.orig_argv[2] != 'avkern' and words[0].startswith({fatal}):\n"
        "    os.abort()\n"
    )
    if not while_listing and not any(d.available and "opencl" in d.name for d in avkern.devices()):
        pytest.skip("there is no OpenCL device")
    path = os.pathsep.join([str(tmp_path), str(fresh.PACKAGE.parent)])
    output = fresh.finish(fresh.start("-m", "avkern", "opencl", "cpu", PYTHONPATH=path), status=1)
    assert "the check ended with status" in output
    assert output.splitlines()[-1].startswith("cpu") and output.endswith("kernels pass\n")


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"AVK_STAND_IN_CARDS": "gtx1080"}, "No build serves this card"),
        ({"AVK_STAND_IN_DRIVER": "11080"}, "Update or reinstall the NVIDIA driver"),
        ({"CUDA_FORCE_PTX_JIT": "1", "CUDA_DISABLE_PTX_JIT": "1"}, "or install a release"),
    ],
)
def test_a_card_that_cannot_be_served_fails_with_the_remedy(stand_in_driver, settings, remedy):
    process = fresh.start("-m", "avkern", "cuda", **stand_in_driver, **settings)
    assert remedy in fresh.finish(process, status=1)


def test_a_build_without_cuda_fails_beside_a_card(monkeypatch, capsys):
    for has_card in (False, True):
        monkeypatch.setattr(__main__, "_has_nvidia_card", lambda has_card=has_card: has_card)
        assert __main__._check("cuda", "", "this build of avkern has no cuda backend") != has_card
        assert ("-DAVK_CUDA=ON" in capsys.readouterr().out) == has_card


def test_its_problems_reach_every_cuda_kernel(stand_in_driver):
    process = fresh.start(
        "-m", "avkern._selfcheck", "cuda", AVK_STAND_IN_NATIVE="1", **stand_in_driver
    )
    assert json.loads(fresh.finish(process))["idle"] == []
