"""The ops' benchmark inputs as PyTorch tensors, and how a call on them is timed."""

import dataclasses
import pathlib
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch

sys.path.append(str(pathlib.Path(__file__).parents[1] / "tests"))
from ops import definitions as definitions
from ops.alias_free_snake.definition import kaiser_sinc_filter

COLD_BYTES = 400 << 20


@dataclasses.dataclass
class Work:
    """One call: forward, or with `wrt` the gradients of those inputs."""

    op: str
    make: Callable[[], Sequence[torch.Tensor]]
    instructions: float = 0  # in one pass; a gradient is a pass
    scalars: tuple[Any, ...] = ()
    wrt: tuple[int, ...] = ()
    dtype: torch.dtype = torch.float32
    cropped: bool = False  # every input is a view with odd strides, at an odd address

    def but(self, **changes: Any) -> "Work":
        return dataclasses.replace(self, **changes)

    def tensors(self) -> list[torch.Tensor]:
        tensors = [t.to(self.dtype) for t in self.make()]
        if not self.cropped:
            return tensors
        return [torch.nn.functional.pad(t, (1, 2))[..., 1:-2] for t in tensors]


def pair(*shape: int) -> Callable[[], list[torch.Tensor]]:
    return lambda: [torch.randn(shape), torch.randn(shape)]


def motion(planes: int, height: int, width: int, reach: float) -> torch.Tensor:
    knots = torch.randn(1, planes, height // 32, width // 32)
    return reach * torch.nn.functional.interpolate(knots, (height, width), mode="bilinear")


def sepconv(n: int, c: int, h: int, w: int, k: int) -> Work:
    def make() -> list[torch.Tensor]:
        taps = [torch.randn(n, k, h, w).softmax(1) for _ in range(2)]
        return [torch.rand(n, c, h + k - 1, w + k - 1), *taps]

    return Work("sepconv", make, n * c * h * w * k * (k + 1))


def volume(op: str, n: int, c: int, h: int, w: int) -> Work:
    return Work(op, pair(n, c, h, w), n * c * h * w * (162 if op == "costvol" else 81))


def snake(n: int, c: int, t: int) -> Work:
    def make() -> list[torch.Tensor]:
        filters = [kaiser_sinc_filter() for _ in range(2)]
        return [torch.randn(n, c, t), 0.3 * torch.randn(c), 0.3 * torch.randn(c), *filters]

    return Work("alias_free_snake", make, 32 * n * c * t)


def balancer(shape: tuple[int, ...], dim: int) -> Work:
    def make() -> list[torch.Tensor]:
        each = [size if d == dim % len(shape) else 1 for d, size in enumerate(shape)]
        x = torch.randn(shape) * (0.3 + 1.4 * torch.rand(each)) + 0.3 * torch.randn(each)
        return [x, torch.randn(shape)]

    return Work("balancer_backward", make, scalars=(-0.1, 0.1, 0.8, 1.2, 0.04, dim))


def denoise(*shape: int) -> Work:
    return Work("denoise_step", pair(*shape), scalars=(0.9,))


def softsplat(c: int, h: int, w: int, mode: str) -> Work:
    def make() -> list[torch.Tensor]:
        metric = [torch.randn(1, 1, h, w)] if mode == "soft" else []
        return [torch.randn(1, c, h, w), motion(2, h, w, 8), *metric]

    return Work("softsplat", make, scalars=(mode,) if mode == "soft" else ())


def adacof(h: int, w: int) -> Work:
    def make() -> list[torch.Tensor]:
        offsets = [motion(25, h, w, 3) for _ in range(2)]
        return [torch.randn(1, 3, h + 4, w + 4), torch.randn(1, 25, h, w), *offsets]

    return Work("adacof", make)


def on_gpu() -> bool:
    return torch.get_default_device().type == "cuda"


def microseconds(calls: Sequence[Callable[[], Any]]) -> float:
    """The median over laps of one call's time. A lap keeps its outputs, so they rotate too."""

    def lap() -> float:
        if not on_gpu():
            began = time.perf_counter()
            kept = [call() for call in calls]
            return (time.perf_counter() - began) * 1e6 / len(kept)
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(20_000_000)  # the host queues the lap meanwhile
        start.record()
        kept = [call() for call in calls]
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1e3 / len(kept)

    lap()
    return statistics.median(lap() for _ in range(3 if lap() > 2e4 else 7))


def bind(function: Callable[..., torch.Tensor], work: Work) -> tuple[Callable[[], Any], int]:
    """A call on fresh inputs, and the bytes that it must move."""
    inputs = [t.requires_grad_(i in work.wrt) for i, t in enumerate(work.tensors())]
    output = function(*inputs, *work.scalars)
    read = 0 if work.op == "denoise_step" and work.wrt else sum(t.nbytes for t in inputs)
    moved = read + output.nbytes + sum(inputs[i].nbytes for i in work.wrt)
    if not work.wrt:
        return lambda: function(*inputs, *work.scalars), moved
    grad, wanted = torch.randn_like(output), [inputs[i] for i in work.wrt]
    return lambda: torch.autograd.grad(output, wanted, grad, retain_graph=True), moved


class Machine:
    """The default device, with its measured copy bandwidth and FP32 peak per microsecond."""

    def __init__(self) -> None:
        source = torch.rand(1 << (28 if on_gpu() else 26))
        target = torch.empty_like(source)
        copies = [lambda: target.copy_(source)] * 4
        self.bandwidth = 2 * source.nbytes / min(microseconds(copies) for _ in range(3))
        if on_gpu():
            card = torch.cuda.get_device_properties()
            self.name = card.name
            self.peak = card.multi_processor_count * 128 * card.clock_rate / 1e3
        else:
            square = torch.rand(2048, 2048)
            self.name = f"CPU, {torch.get_num_threads()} threads"
            self.peak = 2048**3 / min(microseconds([lambda: square @ square]) for _ in range(3))

    def time(self, function: Callable[..., torch.Tensor], work: Work) -> tuple[float, float]:
        """The call's time with cold caches, and its floor."""
        first, moved = bind(function, work)
        calls = [first] + [bind(function, work)[0] for _ in range(min(15, COLD_BYTES // moved))]
        passes = 52 / 32 if work.op == "alias_free_snake" and work.wrt else max(len(work.wrt), 1)
        instructions = 0 if work.op == "sepconv" and on_gpu() else work.instructions * passes
        floor = max(moved / self.bandwidth, instructions / self.peak)
        return microseconds(calls * (-(-4 // len(calls)) if on_gpu() else 1)), floor
