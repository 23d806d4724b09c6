"""The device list, and where host arrays are computed."""

import concurrent.futures
import contextvars
import threading

import pytest

torch = pytest.importorskip("torch")

import avkern
import fresh
from avkern import _devices
from problems import each_problem
from samples import BALANCER, DENOISE, LIMITS


def test_each_backend_is_listed_or_explained():
    devices = avkern.devices()
    assert {device.name.partition(":")[0] for device in devices} == {"cuda", "opencl", "cpu"}
    assert all(device.available == (not device.reason) for device in devices)
    assert devices[-1].available and not devices[-1].is_gpu


@each_problem
def test_use_computes_host_tensors_elsewhere(problem, other_backend):
    with avkern.use(other_backend) as device:
        assert device.name.startswith(other_backend)
        problem.check(problem.tensors(grad=True))


STEP = """
    import avkern, numpy, torch
    avkern.denoise_step(numpy.ones(4, "f"), numpy.ones(4, "f"), 0.5)
    x = torch.ones(4, requires_grad=True)
    avkern.denoise_step(x, x, 0.5).sum().backward()
"""


def test_avk_device_sends_gradients_there_too(other_backend):
    log = fresh.run(STEP, AVK_DEVICE=other_backend, AVK_LOG="1")
    assert log.count(f"denoise_step: float32 on {other_backend}") == 2
    assert log.count(f"denoise_step_backward: float32 on {other_backend}") == 1


def test_one_choice_serves_several_blocks(opencl):
    choice = avkern.use(opencl)
    for _ in range(2):
        with choice, choice:
            assert _devices.chosen == opencl
        assert _devices.chosen == _devices.DEFAULT


def test_the_default_is_the_cpu():
    assert fresh.run(STEP, AVK_LOG="1").count("float32 on cpu") == 3


def test_a_type_that_the_device_lacks_is_an_error(opencl):
    with avkern.use(opencl), pytest.raises(NotImplementedError, match="float64 is unsupported"):
        DENOISE.function(*DENOISE.tensors(dtype=torch.float64))


@pytest.mark.parametrize(
    "function", [DENOISE.function, lambda x, _: avkern.balance(DENOISE.function(x, x), *LIMITS, 1)]
)
def test_a_backward_runs_where_its_forward_ran(function, library_calls):
    def contexts(step):
        library_calls.clear()
        return step(), {context for context, _ in library_calls}

    tensors = DENOISE.tensors(grad=True)
    outside, default = contexts(lambda: function(*tensors))
    with avkern.use("auto"):
        inside, chosen = contexts(lambda: function(*tensors))
        assert contexts(outside.sum().backward)[1] == default
    assert contexts(inside.sum().backward)[1] == chosen != default


def test_a_choice_nests_and_stays_in_its_thread(library_calls):
    def context():
        BALANCER.function(*BALANCER.tensors())
        return library_calls[-1][0]

    default = context()
    with avkern.use("auto"), concurrent.futures.ThreadPoolExecutor(1) as pool:
        chosen = context()
        assert chosen is not default
        assert pool.submit(contextvars.Context().run, context).result() is default
        with pytest.raises(KeyError), avkern.use(avkern.devices()[-1]):
            assert context() is default
            raise KeyError
        assert context() is chosen
    assert context() is default
    assert contextvars.copy_context().run(lambda: avkern.use("auto") and context()) is chosen


def test_a_missing_device_is_an_error_and_never_a_fallback(monkeypatch):
    with pytest.raises(RuntimeError, match="there is no device cuda:99"):
        avkern.use("cuda:99")
    with pytest.raises(ValueError, match='unknown device "tpu"'):
        avkern.use("tpu")
    with pytest.raises(ValueError, match="empty"):
        avkern.use("")
    with pytest.raises(TypeError, match="expected a name"):
        avkern.use(0)
    monkeypatch.setenv("AVK_DEVICE", "opencl:99")
    with pytest.raises(RuntimeError, match=r"AVK_DEVICE: .*there is no device opencl:99"):
        DENOISE.check(DENOISE.tensors())
    with avkern.use("cpu"):
        DENOISE.check(DENOISE.tensors())


def test_one_choice_serves_several_threads():
    def work(_):
        with choice:
            both_inside.wait(30)
            inside = _devices.chosen
        return inside, _devices.chosen

    both_inside = threading.Barrier(2)
    with (choice := avkern.use("auto")), concurrent.futures.ThreadPoolExecutor(2) as pool:
        assert set(pool.map(work, range(2))) == {("auto", _devices.DEFAULT)}
    assert _devices.chosen == _devices.DEFAULT
