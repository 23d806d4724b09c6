"""The library's op table, and what follows from it for arrays of any kind."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from avkern import _native

DATA, PARAMETER = 0, 1  # avk_type_rule
ANY_SHAPE = "*"
HOST = -1  # in place of a CUDA device's ordinal

Inputs = tuple[Any, ...]
Scalars = tuple[Any, ...]


class Operand(NamedTuple):
    name: str
    shape: str
    is_output: bool
    is_optional: bool
    type_rule: int
    gradient_of: str | None


class Output(NamedTuple):
    """How to allocate an output, given the inputs."""

    like: int  # the input whose type and device it takes
    keeps_order: bool  # whether it takes that input's memory order too, or is row-major
    # None for that input's shape. Otherwise the (input, dimension) that gives each size, or None
    # for the planes of a volume.
    sizes: tuple[tuple[int, int] | None, ...] | None


class Op:
    """An entry of the table. Its inputs and scalars are passed in the table's order."""

    unrepeatable: tuple[str, ...] = ()  # see _dispatch.declare

    def __init__(
        self, index: int, name: str, operands: list[Operand], scalars: list[tuple[str, bool]]
    ) -> None:
        self.index = index
        self.name = name
        self.operands = tuple(operands)
        self.inputs = tuple(operand for operand in operands if not operand.is_output)
        self.outputs = tuple(self._output(operand) for operand in operands if operand.is_output)
        self.has_optional_outputs = operands[-1].is_optional
        # The filters and the values for each channel or batch item, which may be left on the host.
        self.is_small = tuple(x.type_rule == PARAMETER and " " not in x.shape for x in self.inputs)
        # C reads a volume's radius from the output's shape, which Python has to choose.
        has_radius = None in (self.outputs[0].sizes or ())
        self.scalars = (*scalars, ("radius", True)) if has_radius else tuple(scalars)

    def _output(self, output: Operand) -> Output:
        keeps_order = output.shape == ANY_SHAPE
        for index, x in enumerate(self.inputs):
            is_alike = x.type_rule == DATA and x.shape == output.shape
            if (x.name == output.gradient_of) if output.gradient_of else is_alike:
                return Output(index, keeps_order, None)
        sources: dict[str, tuple[int, int]] = {}
        for index, x in enumerate(self.inputs):
            for dimension, letter in enumerate(x.shape.split()):
                sources.setdefault(letter, (index, dimension))
        return Output(0, False, tuple(sources.get(letter) for letter in output.shape.split()))

    def shape_of(self, output: Output, inputs: Inputs, scalars: Scalars) -> Sequence[int]:
        """The output's shape, for inputs that have a `shape`."""
        if output.sizes is None:
            return inputs[output.like].shape  # type: ignore[no-any-return]
        try:
            return [
                inputs[at[0]].shape[at[1]] if at else (2 * scalars[-1] + 1) ** 2
                for at in output.sizes
            ]
        except (AttributeError, IndexError):
            return ()  # an input is missing or of the wrong rank, which the library will report

    def two_devices(self, index: int, device: object, first: object) -> ValueError:
        """The error for input `index` being on `device` while the first input is on `first`."""
        return ValueError(
            f"{self.name}: {self.inputs[index].name} is on {device}, "
            f"but {self.inputs[0].name} is on {first}"
        )


OPS = {
    name: Op(index, name, [Operand(*fields) for fields in operands], scalars)
    for index, (name, operands, scalars) in enumerate(_native.table())
}


class Backward(NamedTuple):
    """An op's backward, and how its operands stand to the op's inputs."""

    op: Op
    reads: tuple[int | None, ...]  # which input each of its inputs is; None for grad_output
    writes: tuple[int, ...]  # which input each of its outputs is the gradient of


def _link(forward: Op, backward: Op) -> Backward:
    position = {x.name: index for index, x in enumerate(forward.inputs)}
    gradients = [x.name.removeprefix("grad_") for x in backward.operands if x.is_output]
    reads = tuple(position.get(x.name) for x in backward.inputs)
    return Backward(backward, reads, tuple(position[name] for name in gradients))


BACKWARDS = {
    name: _link(op, OPS[f"{name}_backward"])
    for name, op in OPS.items()
    if f"{name}_backward" in OPS
}
