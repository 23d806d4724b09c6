"""The functions on tensors: values, options, layouts and errors."""

import dataclasses
import inspect

import pytest

torch = pytest.importorskip("torch")

import avkern
from ops import definitions
from ops.problem import TOLERANCE, assert_near
from problems import PROBLEMS, VARIANTS, each, each_problem
from samples import BALANCER, DENOISE, LIMITS, SEPCONV, SNAKE, SOFTSPLAT


@each_problem
@pytest.mark.parametrize("dtype", TOLERANCE, ids=str)
def test_values_and_gradients(problem, device, dtype):
    problem.check(problem.tensors(device, dtype, grad=True))
    problem.check(problem.tensors(device, dtype))


@each(VARIANTS)
def test_options_and_their_defaults(problem, device):
    problem.check(problem.tensors(device, torch.float64, grad=True))


def test_compensated_sums_are_nearly_exact(device):
    torch.manual_seed(0)
    x, taps = torch.rand(1, 1, 58, 58, device=device), torch.rand(1, 51, 8, 8, device=device)
    truth = definitions.sepconv(x.double(), taps.double(), taps.double())
    assert (avkern.sepconv(x, taps, taps, compensated=True) - truth).norm() <= 1e-7 * truth.norm()


@pytest.mark.parametrize("shape", [(2,), (2, 1, 1, 1), (1,), ()], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_alpha_may_be_a_tensor(device, shape, dtype):
    alpha = torch.linspace(0.25, 0.75, torch.Size(shape).numel(), dtype=dtype).view(shape)
    dataclasses.replace(DENOISE, options=(alpha,)).check(DENOISE.tensors(device, grad=True))


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int64], ids=str)
def test_a_mask_may_be_boolean_or_integer(device, dtype):
    mask = torch.eye(5, device=device)[None]
    assert torch.equal(avkern.distance_transform(mask.to(dtype)), avkern.distance_transform(mask))


@pytest.mark.parametrize("problem", [SNAKE, SOFTSPLAT], ids=["snake", "softsplat"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_data_takes_float32_parameters(problem, device, dtype):
    x, *parameters = problem.tensors(device, grad=True)
    problem.check([x.detach().to(dtype).requires_grad_(), *parameters])


LAYOUTS = {
    "channels last": lambda x: x.movedim(1, -1).contiguous().movedim(-1, 1) if x.ndim > 1 else x,
    "cropped": lambda x: torch.nn.functional.pad(x, (15, 15), value=torch.nan)[..., 15:-15],
    "strided": lambda x: x.repeat_interleave(2, -1)[..., ::2],
    "expanded": lambda x: x[:1].expand_as(x),
    "negated lazily": lambda x: torch.complex(x, -x).conj().imag,
}


@each_problem
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(problem, device, layout):
    tensors = problem.tensors(device, grad=True)
    problem.check([LAYOUTS[layout](x.detach()).requires_grad_(x.requires_grad) for x in tensors])


@each(
    [p for p in PROBLEMS if "keep_layout" in inspect.signature(getattr(avkern, p.name)).parameters]
)
@pytest.mark.parametrize("grad", [False, True])
def test_results_are_row_major_unless_the_layout_is_kept(problem, device, grad):
    given = problem.tensors(device, grad=grad)
    last = [LAYOUTS["channels last"](x.detach()).requires_grad_(x.requires_grad) for x in given]
    assert problem.function(*last).is_contiguous()
    assert problem.function(*given, keep_layout=True).is_contiguous()
    assert problem.function(*last, keep_layout=True).movedim(1, -1).is_contiguous()
    problem.check(last, lambda *tensors: problem.function(*tensors, keep_layout=True))


def test_elementwise_results_keep_the_memory_order(device):
    x, other = DENOISE.tensors(device)
    last = LAYOUTS["channels last"](x)
    assert avkern.denoise_step(last, other, 0.5).stride() == last.stride()
    assert avkern.balancer_backward(other, last, *LIMITS, 1).stride() == last.stride()


def test_the_balancer_returns_the_gradients_type(device):
    x, grad = BALANCER.tensors(device)
    result = avkern.balancer_backward(x.half(), grad, *LIMITS, 1)
    assert result.dtype == torch.float32
    assert_near(result, BALANCER.truth([x.half(), grad])[0])


@each_problem
def test_an_empty_batch(problem, device):
    tensors = problem.tensors(device, batch=0, grad=True)
    output = problem.function(*tensors)
    assert output.shape == (0, *problem.function(*problem.tensors()).shape[1:])
    if problem.trained:
        output.sum().backward()
        assert all(torch.equal(x.grad, torch.zeros_like(x)) for x in tensors[: problem.trained])


@pytest.mark.parametrize(
    ("problem", "index"),
    [
        (p, index)
        for p in PROBLEMS
        for index in range(len(p.shapes(1, 1)))
        if p.name != "distance_transform"
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_each_bad_tensor_is_refused(problem, index, device):
    def call(change):
        tensors = problem.tensors(device)
        tensors[index] = change(tensors[index])
        problem.function(*tensors)

    with pytest.raises(ValueError, match=rf"{problem.name}: \w+ has shape \[.*\], expected \["):
        call(lambda x: x.flatten()[0])
    with pytest.raises(ValueError, match=f"{problem.name}: .* has rank 9"):
        call(lambda x: x.view([1] * (9 - x.ndim) + list(x.shape)))
    with pytest.raises(TypeError, match=rf"{problem.name}: \w+ is torch.int32, expected float32"):
        call(torch.Tensor.int)
    with pytest.raises(TypeError, match=rf"{problem.name}: \w+ is of type list"):
        call(torch.Tensor.tolist)
    if index:
        with pytest.raises(ValueError, match=rf"is on meta, but \w+ is on {device}"):
            call(lambda x: x.to("meta"))


X, VER, HOR = SEPCONV.tensors()
FLOW = X[:, :2]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: avkern.sepconv(X[..., 1:], VER, HOR), ValueError, "expected at least"),
        (lambda: avkern.sepconv(X, VER.half(), HOR), TypeError, "vertical is float16"),
        (lambda: avkern.sepconv(X, None, HOR), ValueError, "vertical is missing"),
        (lambda: avkern.sepconv(None, VER, HOR), TypeError, "input is of type NoneType"),
        (lambda: avkern.sepconv(X.to_sparse(), VER, HOR), RuntimeError, "storage|[sS]parse"),
        (lambda: avkern.balancer_backward(X, None, *LIMITS, 1), ValueError, "is missing"),
        (lambda: avkern.balancer_backward(X, X, *LIMITS, 4), ValueError, "channel_dim is 4"),
        (lambda: avkern.balance(X, *LIMITS, -5), ValueError, "channel_dim is -5"),
        (lambda: avkern.costvol(X, X, -1), ValueError, "radius is -1"),
        (lambda: avkern.costvol(X, X, 10**6), ValueError, "from 0 to 64"),
        (lambda: avkern.costvol(X, X, 1.5), TypeError, "integer"),
        (lambda: avkern.denoise_step(X, X, -0.5), ValueError, "alpha is -0.5"),
        (lambda: avkern.denoise_step(X, X, float("nan")), ValueError, "alpha is nan"),
        (lambda: avkern.denoise_step(X, X, "1"), TypeError, "alpha is '1', expected a number"),
        (lambda: avkern.denoise_step(X, X, torch.ones(3)), ValueError, r"each batch item as \[2\]"),
        (lambda: avkern.softsplat(X, FLOW, mode="max"), ValueError, "one of sum, avg"),
        (lambda: avkern.softsplat(X, FLOW, eps="none"), ValueError, "one of add, zero"),
        (lambda: avkern.softsplat(X, FLOW, mode="soft"), ValueError, "metric is missing"),
        (lambda: avkern.adacof(X, *[X[:, :1]] * 3, 0), ValueError, "dilation is 0"),
        (lambda: avkern.adacof(X, *[X[:, :1]] * 3, 2**70), ValueError, "64-bit integer"),
        (lambda: avkern.distance_transform(X), ValueError, r"expected \[N, H, W\]"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
