"""`python -m avkern` lists the devices, and checks every op on each against float64 on the CPU."""

import argparse
import array
import math
import random
import sys

import avkern
from avkern import _devices, _native
from avkern._table import ANY_SHAPE, HOST, OPS, Op, Operand

# For the letters of the table's shapes. P suits both a volume of radius 1 and 3 x 3 taps.
_SIZES = {"N": 2, "C": 3, "H": 9, "W": 36, "Y": 13, "X": 40, "I": 5, "J": 5, "P": 9, "T": 200}
_ANY_SIZES = (4, 50, 8)
_SCALARS = {"alpha": 0.9, "dilation": 1, "min_rms": 2.0, "max_rms": 3.0, "grad_scale": 0.5}
_TOLERANCE = 1e-5  # on the relative L2 error
_TYPES = dict(_native.types)


def _shape(operand: Operand) -> tuple[int, ...]:
    if operand.shape == ANY_SHAPE:
        return _ANY_SIZES
    return tuple(_SIZES.get(size) or int(size) for size in operand.shape.split())


def _run(op: Op, device: str, dtype: str) -> list[float]:
    """Every output, for the same float32 inputs each time. The optional inputs are left out."""
    generator = random.Random(0)
    absent = {x.name for x in op.inputs if x.is_optional}
    buffers = {}
    views: list[object] = []
    for operand in op.operands:
        if (operand.gradient_of or operand.name) in absent:
            views.append(None)
            continue
        shape = _shape(operand)
        values = array.array("f", [generator.uniform(-1, 1) for _ in range(math.prod(shape))])
        buffers[operand] = array.array("d", values) if dtype == "float64" else values
        strides = tuple(math.prod(shape[d + 1 :]) for d in range(len(shape)))
        views.append((buffers[operand].buffer_info()[0], HOST, _TYPES[dtype], shape, strides))
    scalars = tuple(_SCALARS.get(name, 0) for name, _ in op.scalars)
    _native.run(
        _devices.open_for_host(device)[0], op.index, tuple(views), scalars, HOST, 0, 0, None
    )
    return [value for operand, values in buffers.items() if operand.is_output for value in values]


def _fault(op: Op, device: str) -> str | None:
    try:
        result, truth = _run(op, device, "float32"), _run(op, "cpu", "float64")
    except (RuntimeError, MemoryError) as failure:
        return str(failure)
    error = math.dist(result, truth) / math.hypot(*truth)
    return None if error <= _TOLERANCE else f"{op.name}: the relative error is {error:.1e}"


def main() -> int:
    argparse.ArgumentParser(prog="python -m avkern", description=__doc__).parse_args()
    print(f"avkern {avkern.__version__}")
    failed = False
    for device in avkern.devices():
        if not device.available:
            print(f"{device.name:10}not available: {device.reason}")
            continue
        print(f"{device.name:10}{device.description}: ", end="", flush=True)
        faults = [fault for op in OPS.values() if (fault := _fault(op, device.name))]
        print("FAILED" if faults else f"all {len(OPS)} ops pass")
        for fault in dict.fromkeys(faults):
            print(f"{'':10}{fault}")
        failed |= bool(faults)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
