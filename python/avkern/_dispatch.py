"""What the files in `ops` are written with: declaring an op, and calling it on any arrays."""

from typing import Any, TypeVar

from avkern import _arrays
from avkern._table import OPS, Op
from avkern._traceable import AnyTensor

Array = TypeVar("Array")


def declare(name: str, *, unrepeatable: tuple[str, ...] = ()) -> Op:
    """The table's entry, told what only its Python function knows.

    Args:
        unrepeatable: The inputs whose gradients a GPU sums in no fixed order.
    """
    op = OPS[name]
    op.unrepeatable = unrepeatable
    return op


def layer_of(array: object) -> Any:
    """The module that serves this kind of array. torch.compile traces through the import."""
    if not isinstance(array, AnyTensor):
        return _arrays
    import avkern.torch._layer

    return avkern.torch._layer


def choice(op: Op, name: str, value: str, choices: tuple[str, ...]) -> int:
    if value not in choices:
        raise ValueError(f"{op.name}: {name} is {value!r}, expected one of {', '.join(choices)}")
    return choices.index(value)


def call(op: Op, inputs: tuple[Array | None, ...], *scalars: Any) -> Array:
    """Takes the inputs in the table's order, and then `op.scalars`."""
    return layer_of(inputs[0]).call(op, inputs, scalars)  # type: ignore[no-any-return]


def flag(value: object) -> int:
    return 1 if value else 0
