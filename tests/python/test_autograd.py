"""Gradients, autocast, and PyTorch's transforms and switches."""

import itertools
import warnings

import pytest

torch = pytest.importorskip("torch")

from torch.autograd import forward_ad

import avkern
from avkern._table import BACKWARDS
from avkern.torch import _compute
from ops import definitions
from ops.problem import assert_near, gradients
from problems import each_problem, each_trained_problem
from routes import Subclass, through_dispatcher
from samples import ADACOF, BALANCER, DENOISE, LIMITS, SEPCONV, SNAKE, SOFTSPLAT


@each_trained_problem
def test_gradcheck(problem, device):
    tensors = problem.tensors(device, torch.float64, batch=1, width=3, grad=True)
    assert torch.autograd.gradcheck(problem.function, tensors, nondet_tol=1e-12, fast_mode=True)


@each_trained_problem
def test_just_the_gradients_that_are_needed_are_computed(problem, device, library_calls):
    for needed in list(itertools.product([False, True], repeat=problem.trained))[1:]:
        tensors = problem.tensors(device)
        for x, is_needed in zip(tensors, needed, strict=False):
            x.requires_grad_(is_needed)
        problem.check(tensors)
        backward = BACKWARDS[problem.name].op
        outputs = library_calls[-1][1][len(backward.inputs) :]
        shapes = [x.shape for x, is_needed in zip(tensors, needed, strict=False) if is_needed]
        assert sorted(x.shape for x in outputs if x is not None) == sorted(shapes)


@each_trained_problem
def test_an_expanded_gradient(problem, device):
    tensors = problem.tensors(device, grad=True)
    trained, output = tensors[: problem.trained], problem.function(*tensors)
    dense = torch.autograd.grad(output, trained, torch.ones_like(output), retain_graph=True)
    torch.testing.assert_close(torch.autograd.grad(output.sum(), trained), dense)


def test_a_gradient_of_zeros_that_has_no_memory(device):
    x, noise = DENOISE.tensors(device, grad=True)
    DENOISE.function(avkern.balance(x, *LIMITS, 1), noise).sgn().sum().backward()
    avkern.balance(x, *LIMITS, 1).sgn().sum().backward()
    assert not x.grad.any() and not noise.grad.any()


@each_trained_problem
@pytest.mark.parametrize("route", [lambda f: f, through_dispatcher], ids=["direct", "dispatcher"])
def test_a_second_derivative_raises(problem, device, route):
    tensors = problem.tensors(device, grad=True)
    loss = route(problem.function)(*tensors).square().sum()
    (first,) = torch.autograd.grad(loss, tensors[0], create_graph=True)
    with pytest.raises(NotImplementedError, match="no second derivatives"):
        (first.sum() + tensors[0].sum()).backward()


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_forward_mode_raises(device):
    x, noise = DENOISE.tensors(device)
    with pytest.raises(NotImplementedError, match="jvp"), forward_ad.dual_level():
        DENOISE.function(forward_ad.make_dual(x, x), noise)
    with pytest.raises(NotImplementedError, match="jvp"):
        torch.func.jvp(DENOISE.function, (x, noise), (x, noise))


def test_a_gradient_that_does_not_exist_raises():
    tensors = [x.requires_grad_() for x in SNAKE.tensors()]
    with pytest.raises(NotImplementedError, match="no gradient for up"):
        SNAKE.function(*tensors).sum().backward()
    alpha = torch.tensor(0.5, requires_grad=True)
    with pytest.raises(NotImplementedError, match="no gradient for batch_alpha"):
        avkern.denoise_step(*DENOISE.tensors(), alpha).sum().backward()
    assert not avkern.distance_transform(tensors[0]).requires_grad


def test_an_input_that_changed_before_the_backward_is_noticed():
    x, ver, hor = SEPCONV.tensors(grad=True)
    frame = x.clone()
    output = avkern.sepconv(frame, ver, hor)
    frame += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        output.sum().backward()


def test_balance_is_the_identity_and_acts_in_backward(device):
    x, grad = BALANCER.tensors(device)
    assert avkern.balance(x, *LIMITS, 1) is x
    y = avkern.balance(x.requires_grad_(), *LIMITS, 1)
    assert y.data_ptr() == x.data_ptr() and torch.equal(y, x)
    (nudged,) = torch.autograd.grad(y, x, grad.requires_grad_(), create_graph=True)
    assert_near(nudged, BALANCER.truth([x, grad])[0])
    assert_near(torch.autograd.grad(nudged.sum(), grad)[0], (nudged / grad).detach())


@each_problem
def test_subclasses_go_through_the_operators(problem, device):
    tensors = problem.tensors(device, grad=True)
    problem.check(tensors, through_dispatcher(problem.function))
    assert type(problem.function(*[x.as_subclass(Subclass) for x in tensors])) is Subclass


@each_problem
def test_meta_tensors(problem):
    output = problem.function(*problem.tensors("meta", grad=True))
    assert output.is_meta and output.shape == problem.function(*problem.tensors()).shape


@pytest.mark.parametrize("route", [lambda f: f, through_dispatcher], ids=["direct", "dispatcher"])
def test_autocast_takes_the_widest_data_type(device, route):
    x, ver, hor = SEPCONV.tensors(device, grad=True)
    ver, hor = (taps.detach().bfloat16().requires_grad_() for taps in (ver, hor))
    audio, *parameters = SNAKE.tensors(device, grad=True)
    frame, flow, metric = SOFTSPLAT.tensors(device)
    with torch.autocast(device, torch.bfloat16):
        SEPCONV.check([x, ver, hor], route(SEPCONV.function))
        SNAKE.check([audio.bfloat16(), *parameters], route(SNAKE.function))
        SEPCONV.check([x.detach(), ver.detach(), hor.detach()], route(SEPCONV.function))
        SOFTSPLAT.check([frame, flow.bfloat16(), metric.half()], route(SOFTSPLAT.function))


def test_a_default_device_and_inference_mode(device):
    tensors = SNAKE.tensors(device)
    expected = SNAKE.function(*tensors)
    with torch.device("meta"), torch.inference_mode():
        assert torch.equal(SNAKE.function(*tensors), expected)


def test_per_sample_gradients_by_torch_func(device):
    def per_sample(function):
        gradient = torch.func.grad(lambda a, x: function(x[None], a).square().sum())
        return torch.func.vmap(gradient, (None, 0))(alpha, x)

    x, alpha, *_ = SNAKE.tensors(device, torch.float64)
    assert_near(per_sample(avkern.alias_free_snake), per_sample(definitions.alias_free_snake))


def test_torch_funcs_jacobian_is_right_and_its_hessian_raises():
    x, alpha, *_ = SNAKE.tensors(dtype=torch.float64)
    jacobian = torch.func.jacrev(avkern.alias_free_snake)
    assert_near(jacobian(x, alpha), torch.func.jacrev(definitions.alias_free_snake)(x, alpha))
    with pytest.raises(NotImplementedError, match="no second derivatives"):
        torch.func.jacrev(jacobian)(x[:1, :, :1], alpha)


@pytest.fixture
def deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


def test_deterministic_mode_makes_softsplat_repeatable(device, deterministic):
    x = torch.randn(1, 4, 96, 96, device=device)
    flow = 8 * torch.randn(1, 2, 96, 96, device=device)
    expected = avkern.softsplat(x, flow, deterministic=True)
    assert all(torch.equal(avkern.softsplat(x, flow), expected) for _ in range(5))


def test_deterministic_mode_refuses_adacofs_input_gradient(cuda, deterministic):
    tensors = ADACOF.tensors(cuda, grad=True)
    with pytest.raises(RuntimeError, match="no deterministic kernel"):
        gradients(ADACOF.function(*tensors), tensors)
    ADACOF.check([tensors[0].detach(), *tensors[1:]])


def test_deterministic_mode_goes_by_where_a_host_tensor_is_computed(other_backend, deterministic):
    tensors = ADACOF.tensors(grad=True)
    ADACOF.check(tensors)
    with avkern.use(other_backend), pytest.raises(RuntimeError, match="no deterministic kernel"):
        gradients(ADACOF.function(*tensors), tensors)


@pytest.mark.parametrize("name", ["cuda:0", "mps:0", "xpu:0"])
def test_other_vendors_devices_are_never_taken_for_cuda(monkeypatch, name):
    monkeypatch.setattr(torch.version, "hip", "6.2")
    assert type(_compute.ORDINALS)()[torch.device(name)] is None


def test_other_vendors_tensors_go_through_host_memory_with_one_warning(device, monkeypatch):
    """The device at hand stands in for theirs."""
    tensors = SEPCONV.tensors(device, grad=True)
    monkeypatch.setitem(_compute.ORDINALS, tensors[0].device, None)
    _compute._warn_once.cache_clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            SEPCONV.check(tensors, through_dispatcher(SEPCONV.function))
        grad = SEPCONV.function(*tensors).detach()
        mask = [False, True, True]
        results = torch.ops.avkern.sepconv_backward(*tensors, grad, 0, mask, None)
    assert [(x.shape, x.device) for x in results] == [(x.shape, x.device) for x in tensors[1:]]
    assert sum("through host memory" in str(warning.message) for warning in caught) == 1
