"""torch.compile, torch.export and the other tracers."""

import dataclasses
import functools
import shutil
import sys

import pytest

torch = pytest.importorskip("torch")

from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode

import avkern
import fresh
from ops.problem import assert_near, gradients
from problems import each_problem
from samples import BALANCER, DENOISE, LIMITS, SEPCONV, SNAKE


@pytest.fixture(autouse=True)
def forget_compilations():
    torch.compiler.reset()


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, tensors):
        return self.function(*tensors)


class OperatorCalls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "avkern":
            self.calls.append((operator, args))
        return operator(*args, **kwargs or {})


@each_problem
def test_opcheck(problem, device):
    tensors = problem.tensors(device, grad=True)
    with OperatorCalls() as seen:
        gradients(problem.function(*tensors), tensors)
    assert len(seen.calls) == (2 if problem.trained else 1)
    (forward, arguments), *backward = seen.calls
    torch.library.opcheck(forward, (*tensors, *arguments[len(tensors) :]))
    for operator, arguments in backward:
        torch.library.opcheck(
            operator, [x.detach() if torch.is_tensor(x) else x for x in arguments]
        )


@each_problem
def test_one_graph_serves_every_size(problem, device):
    compiled = torch.compile(problem.function, backend="aot_eager", fullgraph=True, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for batch, width in [(9, 17), (7, 23), (8, 20)]:
            problem.check(problem.tensors(device, batch=batch, width=width, grad=True), compiled)


def test_inductor_trains_a_chain_of_ops(device):
    if sys.platform == "win32" and not shutil.which("cl"):
        pytest.skip("Inductor needs Microsoft's compiler")

    def model(x, ver, hor, alpha):
        frame = avkern.sepconv(x.sin(), ver.softmax(1), hor.detach())
        frame = avkern.balance(frame.transpose(1, 2) * 2, *LIMITS, 2)
        frame = avkern.denoise_step(frame, frame.cos(), 0.5).transpose(1, 2)
        return avkern.alias_free_snake(frame.flatten(2), alpha) + hor.mean()

    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    for width in (17, 23):
        tensors = SEPCONV.tensors(device, width=width, grad=True)
        tensors.append(SNAKE.tensors(device, grad=True)[1])
        actual, expected = compiled(*tensors), model(*tensors)
        assert_near(actual, expected)
        for pair in zip(gradients(actual, tensors), gradients(expected, tensors), strict=True):
            assert_near(*pair)


def test_balance_keeps_its_backward_as_a_graphs_output(device):
    x, grad = BALANCER.tensors(device)
    compiled = torch.compile(
        lambda x: avkern.balance(x, *LIMITS, 1), backend="aot_eager", fullgraph=True
    )
    compiled(x.requires_grad_()).backward(grad)
    assert_near(x.grad, BALANCER.truth([x, grad])[0])


@pytest.mark.parametrize("dynamic", [None, True])
def test_balance_follows_numbers_that_change(dynamic):
    def model(x, *numbers):
        return avkern.balance(x * 2, *numbers).sin()

    compiled = torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=dynamic)
    for width, *numbers in (
        (17, *LIMITS, 2),
        (5, -1.0, 0.3, 0.5, 0.7, 0.3, 1),
        (9, 1, 2, 3, 4, 1, 0),
    ):
        x = torch.randn(2, 3, width, requires_grad=True)
        assert_near(*[gradients(f(x, *numbers), [x])[0] for f in (compiled, model)])


def test_a_tensor_alpha_changes_without_compiling_again(device):
    compiled = torch.compile(avkern.denoise_step, backend="aot_eager", fullgraph=True)
    tensors = DENOISE.tensors(device)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for alpha in (0.25, 0.5, 0.75):
            expected = avkern.denoise_step(*tensors, alpha)
            assert_near(compiled(*tensors, torch.tensor(alpha)), expected)


def test_a_number_alpha_that_changes_is_compiled_twice_at_most(device):
    if not hasattr(torch.fx.experimental.symbolic_shapes, "has_static_value"):
        pytest.skip("this PyTorch compiles every number in")
    compiled = torch.compile(avkern.denoise_step, backend="aot_eager", fullgraph=True)
    tensors = DENOISE.tensors(device, grad=True)
    for step, alpha in enumerate((0.25, 0.5, 0.75, 0.9)):
        with torch._dynamo.config.patch(error_on_recompile=step > 1):
            problem = dataclasses.replace(DENOISE, options=(alpha,))
            problem.check(tensors, functools.partial(compiled, alpha=alpha))


def test_autocast_in_a_compiled_function(device):
    x, ver, hor = SEPCONV.tensors(device, grad=True)
    compiled = torch.compile(SEPCONV.function, backend="aot_eager", fullgraph=True)
    with torch.autocast(device, torch.bfloat16):
        SEPCONV.check([x, ver.bfloat16(), hor.bfloat16()], compiled)


def test_a_compiled_function_follows_use(library_calls):
    compiled = torch.compile(DENOISE.function, backend="aot_eager", fullgraph=True)
    tensors = DENOISE.tensors(grad=True)
    outside = compiled(*tensors)
    with avkern.use("auto"):
        inside = compiled(*tensors)
        outside.sum().backward()
    inside.sum().backward()
    default, chosen, *backwards = (context for context, _ in library_calls)
    assert default is not chosen and backwards == [default, chosen]


@each_problem
@pytest.mark.parametrize("strict", [False, True], ids=["traced", "strict"])
def test_export_with_a_dynamic_batch(problem, device, strict):
    batch, tensors = torch.export.Dim("batch", max=64), problem.tensors(device)
    sizes = ([{0: batch} if x.ndim > 1 else None for x in tensors],)
    program = torch.export.export(
        Module(problem.function), (tensors,), dynamic_shapes=sizes, strict=strict
    )
    assert f"torch.ops.avkern.{problem.name}" in program.graph_module.code
    problem.check(problem.tensors(device, batch=5), lambda *x: program.module()(list(x)))


def test_a_saved_program_loads_in_another_process(tmp_path):
    tensors, path = SNAKE.tensors(), tmp_path / "snake.pt2"
    with path.open("wb") as file:  # on Windows, PyTorch cannot open a path outside ASCII
        torch.export.save(torch.export.export(Module(SNAKE.function), (tensors,)), file)
    output = fresh.run(f"""
        import avkern.torch, torch
        program = torch.export.load(open({str(path)!r}, "rb"))
        print(program.module()(*program.example_inputs[0]).sum().item())
    """)
    assert float(output.split()[-1]) == pytest.approx(SNAKE.function(*tensors).sum().item())


def test_compiling_does_not_go_through_every_imported_module():
    def step(x):
        return avkern.denoise_step(x, x, 0.25), avkern.denoise_step(x, x, x[0])

    guarded = [guard.name for guard in torch._dynamo.explain(step)(torch.ones(3)).out_guards]
    assert guarded
    assert not [name for name in guarded if "sys'].modules" in name or "sys.modules" in name]


def test_the_first_call_may_be_a_compiled_one():
    fresh.run("""
        import avkern, torch
        step = torch.compile(avkern.denoise_step, backend="aot_eager", fullgraph=True)
        x = torch.ones(3, requires_grad=True)
        step(x, x, 0.25).sum().backward()
        torch.testing.assert_close(x.grad, torch.full([3], 0.5))
    """)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    "trace",
    [
        lambda f, x: make_fx(f)(*x),
        lambda f, x: make_fx(f, pre_dispatch=True)(*x),
        pytest.param(
            lambda f, x: torch.jit.trace(f, x),
            marks=pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="it has been removed"),
        ),
    ],
    ids=["make_fx", "pre_dispatch", "jit"],
)
def test_tracers_of_real_tensors_record_the_call(trace):
    traced = trace(lambda x, ver, hor: avkern.sepconv(x, ver, hor), tuple(SEPCONV.tensors()))
    SEPCONV.check([x + 1 for x in SEPCONV.tensors()], traced)
