"""Checks each of a device's kernels, in each type, against float64 on the CPU.

Run as a program it prints JSON: a device's findings, or with no argument the device list.
"""

import array
import dataclasses
import itertools
import json
import math
import random
import struct
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from avkern import _devices, _native
from avkern._table import ANY_SHAPE, HOST, OPS, Op, Operand

# For the letters of the table's shapes: between them they suit every kernel. P is a square.
_USUAL = {"N": 2, "C": 3, "H": 9, "W": 36, "Y": 25, "X": 52, "I": 17, "J": 17, "P": 81, "T": 200}
_SIZES = (
    _USUAL,
    _USUAL | {"C": 16, "P": 9},
    _USUAL | {"P": 121, "I": 7, "J": 7},
    _USUAL | {"P": 441, "C": 4, "H": 2},
    _USUAL | {"N": 256, "C": 1, "H": 2, "W": 8},
    _USUAL | {"N": 1, "C": 64, "H": 4, "W": 8},
)
_OTHER_SIZE = 6
_ANY_SIZES = (40, 64, 48)
_SCALARS = {"alpha": 0.9, "min_rms": 2.0, "max_rms": 3.0, "grad_scale": 0.5, "slope": 0.25}
_SCALARS |= {"dilation": 1, "channel_dim": 1, "gain": 0.75}
TOLERANCES = {"float32": 1e-5, "float16": 1e-3, "bfloat16": 8e-3}  # on the relative L2 error
_TYPES = dict(_native.types)
_ALIGNED = 4096  # stands for an address in a plan

# Every type holds these exactly. The length is a prime, so that no two rows are alike.
_VALUES = [random.Random(i).randint(-64, 64) / 64 for i in range(1009)]


def _encode(values: list[float], dtype: str) -> bytes:
    if dtype == "bfloat16":
        return array.array("H", array.array("f", values).tobytes())[1::2].tobytes()
    return struct.pack(f"{len(values)}{_CODES[dtype]}", *values)


def _decode(data: "array.array[int]", dtype: str) -> tuple[float, ...]:
    if dtype == "bfloat16":
        wide = array.array("H", bytes(4 * len(data)))
        wide[1::2] = data
        data, dtype = wide, "float32"
    code = _CODES[dtype]
    return struct.unpack(f"{2 * len(data) // struct.calcsize(code)}{code}", data)


_CODES = {"float16": "e", "float32": "f", "float64": "d"}


class _Problem(NamedTuple):
    op: Op
    sizes: dict[str, int]
    layout: str
    optional: int  # how many of the optional inputs are present
    ordinal: int  # where the first input lies; staging from the host would change its layout

    def shape(self, operand: Operand) -> tuple[int, ...]:
        if operand.shape == ANY_SHAPE:
            return _ANY_SIZES
        words = operand.shape.split()
        return tuple(int(x) if x.isdigit() else self.sizes.get(x, _OTHER_SIZE) for x in words)

    def views(self, dtype: str) -> list[Any]:
        absent = [x.name for x in self.op.inputs if x.is_optional][self.optional :]
        views: list[Any] = []
        for index, operand in enumerate(self.op.operands):
            shape = self.shape(operand)
            order = list(range(len(shape)))
            if self.layout == "channels last":
                order = order[:1] + order[2:] + order[1:2]
            elif self.layout == "crossed" and index == 0:
                order.reverse()
            strides = tuple(
                math.prod(shape[later] for later in order[order.index(d) + 1 :])
                for d in range(len(shape))
            )
            view = (
                _ALIGNED + (index << 32),
                HOST if index else self.ordinal,
                _TYPES[dtype],
                shape,
                strides,
            )
            views.append(None if (operand.gradient_of or operand.name) in absent else view)
        return views

    @property
    def scalars(self) -> tuple[float, ...]:
        return tuple(_SCALARS.get(name.rstrip("01234567"), 0) for name, _ in self.op.scalars)

    def suits(self, context: object, kernel: str, dtype: str) -> bool:
        try:
            views = tuple(self.views(dtype))
            _native.plan(context, self.op.index, views, self.scalars, HOST, kernel)
        except (NotImplementedError, ValueError):
            return False
        return True

    def run(self, context: object, kernel: str | None, dtype: str) -> list[float]:
        """Every output's elements, for the same inputs each time."""
        views, buffers = self.views(dtype), {}
        for index, view in enumerate(views):
            if view is not None:
                count, start = math.prod(view[3]), 101 * index
                pattern = _encode(_VALUES[start % len(_VALUES) :] + _VALUES, dtype)
                size = len(_encode([0], dtype)) * count
                buffers[index] = array.array("H", (pattern * (size // len(pattern) + 1))[:size])
                views[index] = (buffers[index].buffer_info()[0], HOST, *view[2:])
        if self.ordinal != HOST and kernel:
            owner = _native.allocate(context, *views[0][2:4])
            address = _native.view(_native.export(owner, False))[0]
            on_host, views[0] = views[0], (address, self.ordinal, *views[0][2:])
            _native.copy(context, views[0], on_host)
        _native.run(context, self.op.index, tuple(views), self.scalars, HOST, 0, 0, None, kernel)
        outputs = (data for index, data in buffers.items() if self.op.operands[index].is_output)
        return [value for data in outputs for value in _decode(data, dtype)]


def _problems(op: Op, ordinal: int) -> Iterator[_Problem]:
    layouts = ("row-major", "channels last", "crossed")
    for optional, sizes, layout in itertools.product((1, 0), _SIZES, layouts):
        yield _Problem(op, sizes, layout, optional, ordinal if layout == "crossed" else HOST)


def _fault(problem: _Problem, context: object, kernel: str, dtype: str) -> str | None:
    try:
        result = problem.run(context, kernel, dtype)
    except (RuntimeError, MemoryError) as failure:
        return str(failure)
    truth = problem.run(_devices.context_at(HOST), None, "float64")
    error = math.dist(result, truth) / math.hypot(*truth)
    if error <= TOLERANCES[dtype]:
        return None
    return f"{problem.op.name}, kernel {kernel}, {dtype}: the relative error is {error:.1e}"


def check(device: str, *dtypes: str) -> dict[str, list[str]]:
    """The kernels that ran and those that take no problem on this device, and what went wrong."""
    found: dict[str, list[str]] = {"ran": [], "idle": [], "faults": []}
    context, opened = _devices.open_for_host(device)
    ordinal = int(opened.name.partition(":")[2]) if opened.name.startswith("cuda") else HOST
    for op in OPS.values():
        for kernel in _native.kernels(context, op.index):
            has_run = False
            for dtype in dtypes or TOLERANCES:
                suited = (p for p in _problems(op, ordinal) if p.suits(context, kernel, dtype))
                if problem := next(suited, None):
                    has_run = True
                    if fault := _fault(problem, context, kernel, dtype):
                        found["faults"].append(fault)
            found["ran" if has_run else "idle"].append(f"{op.name}: {kernel}")
    return found


def _report(device: str | None = None, *dtypes: str) -> object:
    if device is None:
        return [dataclasses.asdict(device) for device in _devices.devices()]
    try:
        _devices.open_for_host(device)
    except RuntimeError as error:
        return {"unavailable": str(error).removeprefix("avk_open: ")}
    return check(device, *dtypes)


if __name__ == "__main__":
    print(f"\n{json.dumps(_report(*sys.argv[1:]))}")
