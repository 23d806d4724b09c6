"""The cases' problems as calls on PyTorch tensors, and how such a call is timed."""

import functools
import inspect
import math
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time
import typing
from collections.abc import Callable, Sequence
from typing import Any

import cases
import torch

import avkern
from avkern._table import DATA, OPS

sys.path.append(str(cases.ROOT / "tests"))
from ops import definitions as definitions

COLD_BYTES = 400 << 20


class Work:
    """One call: forward, or the gradients of the inputs in `wrt`."""

    def __init__(self, problem: cases.Problem) -> None:
        self.problem = problem
        self.op: str = problem["op"]
        self.wrt = tuple(i for i, x in enumerate(problem["inputs"]) if x["trained"])

    @functools.cached_property
    def inputs(self) -> list[torch.Tensor | None]:
        """In the op table's order, up to the last that is present."""
        with tempfile.TemporaryDirectory() as folder:
            path = pathlib.Path(folder, "inputs")
            which = self.op, self.problem["spec"], self.problem["dtype"]
            subprocess.run([cases.program("avkern-problems"), "write", *which, path], check=True)
            with path.open("rb") as file:
                inputs = [x["dtype"] and read_tensor(file, x) for x in self.problem["inputs"]]
        while inputs[-1] is None:
            inputs.pop()
        return inputs

    def fresh_inputs(self) -> list[torch.Tensor | None]:
        settings = cases.settings(self.problem)

        def copy(x: torch.Tensor, index: int) -> torch.Tensor:
            if settings.get("cropped") == "1":
                return torch.nn.functional.pad(x, (1, 2))[..., 1:-2]
            is_data = OPS[self.op].inputs[index].type_rule == DATA
            if int(settings.get("channels_last", 0)) and x.ndim > 2 and is_data:
                return x.movedim(1, -1).contiguous().movedim(-1, 1)
            return x.clone()

        return [
            None if x is None else copy(x, i).requires_grad_(i in self.wrt)
            for i, x in enumerate(self.inputs)
        ]

    def hook(self, name: str) -> Any:
        """One of the functions that tests/ops/__init__.py lets a definition's module have."""
        return getattr(inspect.getmodule(getattr(definitions, self.op)), name, None)

    def keywords(self) -> dict[str, Any]:
        """The spec's settings that the public function takes by name."""
        function, settings = getattr(avkern, self.op), cases.settings(self.problem)
        hints = typing.get_type_hints(function)
        operands = len(self.inputs)
        names = list(inspect.signature(function).parameters)[operands:]
        for scalar in self.problem["scalars"]:
            if scalar not in names and float(settings.get(scalar, 0)):
                raise ValueError(f"avkern.{self.op} has no argument for the setting {scalar}")
        absent = {x["name"] for x in self.problem["inputs"] if not x["dtype"]}
        return {
            name: argument(hints[name], settings[name])
            for name in names
            if name in settings and name not in absent
        }


def argument(annotation: Any, setting: str) -> Any:
    """A choice among words is numbered in C, in the order of its annotation."""
    if typing.get_origin(annotation) is typing.Literal:
        return typing.get_args(annotation)[int(setting)]
    return annotation(int(setting)) if annotation in (int, bool) else float(setting)


def read_tensor(file: typing.BinaryIO, operand: dict[str, Any]) -> torch.Tensor:
    dtype = getattr(torch, operand["dtype"])
    data = bytearray(file.read(math.prod(operand["shape"]) * dtype.itemsize))
    return torch.frombuffer(data, dtype=dtype).view(operand["shape"]).to(torch.get_default_device())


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


def bind(function: Callable[..., torch.Tensor], work: Work) -> Callable[[], Any]:
    """A call on inputs of its own."""
    inputs = work.fresh_inputs()
    if arguments := work.hook("arguments"):
        forward = functools.partial(function, *arguments(inputs, cases.settings(work.problem)))
    else:
        forward = functools.partial(function, *inputs, **work.keywords())
    if cases.settings(work.problem).get("channels_last") == "2" and hasattr(avkern, work.op):
        is_ours = function is getattr(avkern, work.op)
        forward = functools.partial(forward, keep_layout=True) if is_ours else forward
    if not work.wrt:
        return forward
    output = forward()
    grad, wanted = torch.randn_like(output), [inputs[i] for i in work.wrt]
    return lambda: torch.autograd.grad(output, wanted, grad, retain_graph=True)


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
        moved, instructions = work.problem["bytes"], work.problem["instructions"]
        calls = [bind(function, work) for _ in range(1 + min(15, int(COLD_BYTES // moved)))]
        floor = max(moved / self.bandwidth, instructions / self.peak)
        return microseconds(calls * (-(-4 // len(calls)) if on_gpu() else 1)), floor
