"""From arguments as people pass them to what the library and the operators take."""

import sys
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from avkern import _numbers
from avkern._table import PARAMETER, Inputs, Op, Scalars

_numpy = sys.modules.get("numpy")  # torch has imported it, if it is installed


def _check_tensor(op: Op, index: int, x: Any) -> None:
    name = op.inputs[index].name
    if not isinstance(x, torch.Tensor):
        raise TypeError(
            f"{op.name}: {name} is of type {type(x).__name__}, "
            f"expected a tensor like {op.inputs[0].name}"
        )
    if not is_dynamo_compiling() and (x.layout != torch.strided or x.is_nested):
        kind = "nested" if x.is_nested else x.layout
        raise NotImplementedError(f"{op.name}: {name} is {kind}, expected a dense tensor")


def gathered(op: Op, inputs: Inputs) -> Inputs:
    """The inputs, with parameters of a third type as float32, and small ones beside the data."""
    for index, x in enumerate(inputs):
        if x is not None or not op.inputs[index].is_optional:
            _check_tensor(op, index, x)
    result = list(inputs)
    for index, x in enumerate(inputs):
        if x is None or op.inputs[index].type_rule != PARAMETER:
            continue
        if x.dtype not in (inputs[0].dtype, torch.float32) and x.is_floating_point():
            x = x.float()
        if op.is_small[index] and x.device.type == "cpu":
            x = x.to(inputs[0].device)
        result[index] = x
    return tuple(result)


def is_traced_numpy(value: object) -> bool:
    """torch.compile sees a NumPy scalar as an array, which it passes to the graph as a tensor."""
    return is_dynamo_compiling() and _numpy is not None and isinstance(value, _numpy.ndarray)


def number(function: str, name: str, value: Any, is_integer: bool) -> Any:
    """As `_numbers.plain`, but a tracer's symbols stay."""
    if isinstance(value, (int, torch.SymInt) if is_integer else (float, torch.SymFloat)):
        return value
    if is_traced_numpy(value):
        value = torch.as_tensor(value).item()
    return _numbers.plain(function, name, value, is_integer)


def numbers(op: Op, scalars: Scalars) -> Scalars:
    plain: Scalars = ()
    for (name, is_integer), value in zip(op.scalars, scalars, strict=True):
        plain += (number(op.name, name, value, is_integer),)  # PyTorch 2.5 fails on a generator
    op.check_choices(plain)
    return plain
