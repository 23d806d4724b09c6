"""NumPy, CuPy and other DLPack arrays."""

import gc
import sys

import pytest

np = pytest.importorskip("numpy")
torch = pytest.importorskip("torch")

import avkern
from ops.problem import assert_near
from problems import each_problem
from samples import DENOISE, LIMITS, SEPCONV, SNAKE


class Foreign:
    """An array of a library that offers nothing but DLPack, as it was before version 1."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


class Standard(Foreign):
    """One that has a namespace too."""

    def __array_namespace__(self):
        return self

    def from_dlpack(self, other):
        return Standard(torch.from_dlpack(other))


def by_numpy(function, change=lambda x: x):
    return lambda *tensors: torch.from_numpy(function(*[change(x.numpy()) for x in tensors]))


@each_problem
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64], ids=str)
def test_numpy(problem, dtype):
    problem.check(problem.tensors(dtype=dtype), by_numpy(problem.function))


def misaligned(x):
    moved = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    moved[...] = x
    return moved


ODDITIES = {
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "column-major": np.asfortranarray,
    "read-only": lambda x: np.broadcast_to(x, x.shape),
    "big-endian": lambda x: x.astype(">f4"),
    "misaligned": misaligned,
    "masked": np.ma.masked_array,
}


@pytest.mark.parametrize("problem", [SEPCONV, DENOISE], ids=["sepconv", "denoise"])
@pytest.mark.parametrize("oddity", ODDITIES)
def test_numpys_odd_arrays(problem, oddity):
    problem.check(problem.tensors(), by_numpy(problem.function, ODDITIES[oddity]))


def test_numpys_scalars_and_masks():
    x = np.ones((2, 3), np.float32)
    for alpha in (np.float32(0.25), np.array(0.25), np.full((2, 1), 0.25)):
        np.testing.assert_allclose(avkern.denoise_step(x, x, alpha), x / 2, 1e-6)
    assert avkern.denoise_step(np.array(1.0), np.array(1.0), 1).shape == ()
    assert avkern.costvol(x[None, None], x[None, None], np.int64(1)).shape == (1, 9, 2, 3)
    distances = avkern.distance_transform(np.array([[[True, False, False]]]))
    assert distances.dtype == np.float32 and distances.tolist() == [[[0, 1, 2]]]
    assert avkern.balance(x, *LIMITS, 1) is x


def test_bad_arrays_are_refused():
    x, ver, hor = (x.numpy() for x in SEPCONV.tensors())
    with pytest.raises(TypeError, match="sepconv: vertical is int32, expected float32"):
        avkern.sepconv(x, ver.astype(np.int32), hor)
    with pytest.raises(TypeError, match="vertical is float64, expected float32"):
        avkern.sepconv(x, ver.astype(np.float64), hor)
    with pytest.raises(TypeError, match="vertical is of another type"):
        avkern.sepconv(x, Foreign(ver.astype(np.int32)), hor)
    with pytest.raises(TypeError, match="horizontal is of type NoneType"):
        avkern.sepconv(x, ver, None)
    with pytest.raises(
        ValueError, match=r"vertical has shape \[3, 4, 7\], expected \[2, I, H, W\]"
    ):
        avkern.sepconv(x, ver[0], hor)
    with pytest.raises(ValueError, match="rank 9"):
        avkern.distance_transform(np.ones([1] * 9))
    with pytest.raises(TypeError, match="vertical is of type ndarray, expected a tensor"):
        avkern.sepconv(torch.from_numpy(x), ver, hor)


@each_problem
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_any_dlpack_array(problem, device, dtype):
    def function(*tensors):
        return torch.from_dlpack(problem.function(*map(Foreign, tensors)))

    problem.check(problem.tensors(device, dtype), function)


def test_the_result_is_of_the_inputs_library(device):
    tensors = SNAKE.tensors(device)
    result = SNAKE.function(Standard(tensors[0]), *[x.cpu().numpy() for x in tensors[1:]])
    assert type(result) is Standard
    assert_near(result.array, SNAKE.truth(tensors)[0])


def test_a_result_lives_as_long_as_any_export():
    x = Foreign(np.ones(1000))
    result = avkern.denoise_step(x, x, 0.25)
    result.__dlpack__()
    one, two = np.from_dlpack(result), torch.from_dlpack(result)
    del result, one
    gc.collect()
    avkern.denoise_step(x, x, 1.0)
    torch.testing.assert_close(two, torch.full_like(two, 0.5))


@pytest.mark.parametrize("make", [np.ones, torch.ones, lambda n: Foreign(np.ones(n))])
def test_calls_keep_no_references(make):
    x = make(4)
    watched = (x, getattr(x, "array", x), torch.float32)
    before = [sys.getrefcount(item) for item in watched]
    for _ in range(100):
        avkern.denoise_step(x, x, 0.5)
        with pytest.raises(ValueError, match="alpha"):
            avkern.denoise_step(x, x, -1.0)
    gc.collect()
    assert [sys.getrefcount(item) for item in watched] == before


@each_problem
def test_cupy(problem, cupy):
    tensors = problem.tensors()
    result = problem.function(*[cupy.asarray(x.numpy())[::-1].copy()[::-1] for x in tensors])
    assert type(result) is cupy.ndarray
    assert_near(torch.from_numpy(result.get()), problem.truth(tensors)[0])


def test_cupys_current_stream_behind_a_slow_producer(cupy, cuda):
    x = cupy.zeros(1000, "float32")
    x += 0  # loads the kernel
    avkern.denoise_step(x, x, 0.25)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(200_000_000)
        x += 1
        result = avkern.denoise_step(x, x, 0.25)
        stream.synchronize()
    np.testing.assert_allclose(result.get(), 0.5, 1e-6)


def test_cupy_with_arrays_on_the_host(cupy):
    tensors = SNAKE.tensors()
    x, *parameters = (x.numpy() for x in tensors)
    result = SNAKE.function(cupy.asarray(x), *parameters)
    assert_near(torch.from_numpy(result.get()), SNAKE.truth(tensors)[0])
    with pytest.raises(ValueError, match="noise is on cpu, but latent is on cuda:0"):
        avkern.denoise_step(cupy.asarray(x), x, 0.5)


def test_jax(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    tensors = SEPCONV.tensors()
    arrays = [jax.numpy.asarray(x.numpy()) for x in tensors]
    result = SEPCONV.function(*arrays)
    assert isinstance(result, jax.Array) and result.devices() == arrays[0].devices()
    assert_near(torch.tensor(np.asarray(result)), SEPCONV.truth(tensors)[0])
    assert avkern.distance_transform(arrays[0][0] > 0).dtype == np.float32
