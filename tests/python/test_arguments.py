"""Arguments as people pass them: numbers of any kind, and parameters of any floating type."""

import itertools

import pytest

np = pytest.importorskip("numpy")
torch = pytest.importorskip("torch")

import avkern
from avkern._table import OPS, PARAMETER
from ops.problem import assert_near
from problems import PROBLEMS, VARIANTS, each
from routes import through_dispatcher
from samples import LIMITS

TYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, backend="aot_eager")


def as_numpy(option, narrow):
    kinds = {bool: np.bool_, int: np.int32 if narrow else np.int64, float: np.float64}
    return kinds.get(type(option), lambda same: same)(option)


@each([problem for problem in PROBLEMS + VARIANTS if problem.options])
@pytest.mark.parametrize("route", [lambda f: f, through_dispatcher, compiled])
def test_numpy_scalars_stand_for_numbers(problem, route):
    tensors = problem.tensors()
    for narrow in (False, True):
        options = [as_numpy(option, narrow) for option in problem.options]
        result = route(getattr(avkern, problem.name))(*problem.arrange(*tensors), *options)
        assert_near(result, problem.function(*tensors))


def test_a_schedule_from_numpy_compiles():
    x, step = torch.randn(2, 4, 8, 8), compiled(avkern.denoise_step)
    for alpha in (*np.linspace(0.9, 0.99, 3), np.float32(0.5)):
        assert_near(step(x, x, alpha), avkern.denoise_step(x, x, alpha))


def parameters_of(problem):
    inputs = OPS[problem.name].inputs[: len(problem.shapes(1, 1))]
    return [index for index, operand in enumerate(inputs) if operand.type_rule == PARAMETER]


@each([problem for problem in PROBLEMS if parameters_of(problem)])
def test_parameters_of_any_floating_type_beside_any_data(problem, device):
    for data, other in itertools.permutations(TYPES, 2):
        tensors = problem.tensors(device, data)
        for index in parameters_of(problem):
            tensors[index] = tensors[index].float().to(other)
        for index, x in enumerate(tensors[: problem.trained]):
            x.requires_grad_(data != torch.float64 or index not in parameters_of(problem))
        problem.check(tensors)
        if torch.bfloat16 not in (data, other) and device == "cpu":
            arrays = [x.detach().numpy() for x in tensors]
            assert_near(torch.from_numpy(problem.function(*arrays)), problem.truth(tensors)[0])


@pytest.mark.parametrize("make", [torch.ones, np.ones])
@pytest.mark.parametrize("shape", [(1, 4), (1, 1, 4, 1, 1), (2, 2), (3,), (4, 2)])
def test_an_alpha_that_is_not_for_the_batch_is_refused(make, shape):
    latent = make((4, 8, 4, 2, 2))
    with pytest.raises(ValueError, match=r"denoise_step: alpha has shape .* each batch item"):
        avkern.denoise_step(latent, latent, make(shape))


@pytest.mark.parametrize("make", [torch.ones, np.ones, lambda s: torch.ones(s, device="meta")])
@pytest.mark.parametrize(
    ("radius", "error"), [(2.0, TypeError), (None, TypeError), (-1, ValueError), (65, ValueError)]
)
def test_a_bad_radius_is_named(make, radius, error):
    with pytest.raises(error, match=f"^costvol: radius is {radius}, expected"):
        avkern.costvol(make((1, 2, 4, 4)), make((1, 2, 4, 4)), radius)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("low", *LIMITS[1:], 1), TypeError, "min_mean is 'low', expected a number"),
        ((*LIMITS[:4], float("nan"), 1), ValueError, "grad_scale is nan"),
        ((*LIMITS, 2), ValueError, "channel_dim is 2, but x has 2 dimensions"),
    ],
)
def test_balance_refuses_at_the_call_what_its_backward_would(arguments, error, message):
    with pytest.raises(error, match=f"^balance: {message}"):
        avkern.balance(torch.ones(3, 4, requires_grad=True), *arguments)
