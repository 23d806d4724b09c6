"""CUDA tensors: streams, graphs, memory, several GPUs and threads, and the host's time."""

import concurrent.futures
import time

import pytest

torch = pytest.importorskip("torch")

import avkern
import fresh
from ops.problem import assert_near, gradients
from problems import each_problem
from samples import BALANCER, DENOISE, LIMITS, SEPCONV, SNAKE

pytestmark = pytest.mark.usefixtures("cuda")

SLOW_PRODUCER_CYCLES = 50_000_000


def outputs(problem, tensors):
    """The output and the gradients, without any copy from the host."""
    tensors = [x.detach().requires_grad_(i < problem.trained) for i, x in enumerate(tensors)]
    output = problem.function(*tensors)
    trained = tensors[: problem.trained]
    return [output, *(torch.autograd.grad(output, trained, output.detach()) if trained else ())]


@each_problem
def test_a_side_stream_behind_a_slow_producer(problem):
    values = problem.tensors("cuda", width=64)
    expected = outputs(problem, values)
    tensors = [torch.full_like(x, torch.nan) for x in values]
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        outputs(problem, tensors)  # fills this stream's pool of memory
        torch.cuda._sleep(SLOW_PRODUCER_CYCLES)
        for x, value in zip(tensors, values, strict=True):
            x.copy_(value)
        actual = outputs(problem, tensors)
    stream.synchronize()
    torch.testing.assert_close(actual, expected)


@each_problem
def test_a_call_does_not_wait_for_the_gpu(problem):
    tensors = problem.tensors("cuda")
    outputs(problem, tensors)
    torch.cuda._sleep(10 * SLOW_PRODUCER_CYCLES)
    outputs(problem, tensors)
    assert not torch.cuda.current_stream().query()
    torch.cuda.synchronize()


@each_problem
def test_graph_replays_match(problem):
    tensors = problem.tensors("cuda", width=64)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = outputs(problem, tensors)
    for _ in range(2):
        for x in tensors:
            x.uniform_(0, 1)
        graph.replay()
        torch.testing.assert_close(captured, outputs(problem, tensors))


def test_the_first_call_may_be_captured():
    fresh.run("""
        import avkern, torch
        x = torch.ones(8, device="cuda")
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            y = avkern.denoise_step(x, x, 0.25)
        graph.replay()
        torch.testing.assert_close(y, x / 2)
    """)


def test_inductors_cuda_graphs():
    compiled = torch.compile(SNAKE.function, mode="reduce-overhead", fullgraph=True)
    for scale in (1, 2, 3, 4):
        torch.compiler.cudagraph_mark_step_begin()
        x, *parameters = SNAKE.tensors("cuda", grad=True)
        SNAKE.check([(scale * x).detach().requires_grad_(), *parameters], compiled)


def test_outputs_and_workspace_come_from_pytorchs_allocator():
    x = torch.randn(64, 64, 64, device="cuda")
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    result = avkern.balancer_backward(x, x, *LIMITS, -1)
    assert torch.cuda.memory_allocated() == before + result.nbytes
    assert torch.cuda.max_memory_allocated() > before + result.nbytes


def test_parameters_may_stay_on_the_cpu():
    x, *parameters = SNAKE.tensors(grad=True)
    tensors = [x.detach().to("cuda", torch.float16).requires_grad_(), *parameters]
    SNAKE.check(tensors)
    SNAKE.check(tensors, torch.compile(SNAKE.function, backend="aot_eager", fullgraph=True))


def test_data_on_two_devices_is_refused():
    x, ver, hor = SEPCONV.tensors()
    with pytest.raises(ValueError, match="horizontal is on cpu, but input is on cuda:0"):
        avkern.sepconv(x.cuda(), ver.cuda(), hor)
    with pytest.raises(ValueError, match="flow is on cpu, but input is on cuda:0"):
        avkern.softsplat(x.cuda(), x[:, :2])
    with pytest.raises(ValueError, match="alpha is on cuda:0, but input is on cpu"):
        avkern.alias_free_snake(x[0], torch.ones(6, device="cuda"))


def test_use_leaves_cuda_tensors_alone(library_calls):
    tensors = DENOISE.tensors("cuda", grad=True)
    DENOISE.function(*tensors)
    with avkern.use("cpu"):
        DENOISE.function(*tensors)
    assert library_calls[0][0] is library_calls[1][0]


def test_threads_with_streams_of_their_own():
    def work(width):
        with torch.cuda.stream(torch.cuda.Stream()):
            for problem in (SEPCONV, SNAKE, BALANCER) * 3:
                problem.check(problem.tensors("cuda", width=width, grad=True))

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(30, 38)))


def test_a_gpu_that_is_not_the_current_one():
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    tensors = SNAKE.tensors("cuda:1", grad=True)
    output = SNAKE.function(*tensors)
    assert_near(gradients(output, tensors)[0], SNAKE.truth(tensors)[1])
    assert torch.cuda.current_device() == 0
    with pytest.raises(ValueError, match="two is on cuda:0, but one is on cuda:1"):
        avkern.costvol(output[None], output[None].to("cuda:0"))
    fresh.run("""
        import avkern, torch
        x = torch.ones(4, 4, device="cuda:1")
        avkern.balancer_backward(x, x, -1, 1, 0, 1, 0.1, 0).sum().item()
        assert not torch._C._cuda_hasPrimaryContext(0)
    """)


def test_a_call_costs_the_host_little_more_than_one_of_pytorchs():
    def microseconds(call):
        laps = []
        for _ in range(30):
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(100):
                call()
            laps.append((time.perf_counter() - start) * 1e4)
        return min(laps)

    x, *parameters = SNAKE.tensors("cuda", width=64)
    ours = microseconds(lambda: avkern.alias_free_snake(x, *parameters))
    assert ours <= 2 * microseconds(lambda: x + x)
