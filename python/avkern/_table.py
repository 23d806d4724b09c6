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
    is_late: bool  # added after the op's first release

    @property
    def least_shape(self) -> tuple[int, ...]:
        return tuple(int(size) if size.isdigit() else 1 for size in self.shape.split())


class Source(NamedTuple):
    """Where a size of an output comes from. With neither an input nor a choice, the library's."""

    operand: int
    dimension: int
    choice: int


class Output(NamedTuple):
    """How to allocate an output, given the inputs."""

    operand: int
    like: int  # the input whose type and device it takes
    keeps_order: bool  # whether it takes that input's memory order too, or is row-major
    sizes: tuple[Source, ...] | None  # None for that input's shape


class Op:
    """An entry of the table. Its inputs are passed in the table's order.

    So are its `scalars`: the descriptor's, then the choices, and then, unless the outputs always
    keep their inputs' memory order, `keep_layout`.
    """

    unrepeatable: tuple[str, ...] = ()  # see _dispatch.declare

    def __init__(
        self,
        index: int,
        name: str,
        operands: list[Any],
        scalars: list[tuple[str, bool, bool]],
        choices: list[tuple[str, int, int]],
        outputs: list[Any],
    ) -> None:
        self.index = index
        self.name = name
        self.operands = tuple(Operand(*fields) for fields in operands)
        self.inputs = tuple(operand for operand in self.operands if not operand.is_output)
        self.outputs = tuple(self._output(*fields) for fields in outputs)
        self.has_optional_outputs = self.operands[-1].is_optional
        # The filters and the values for each channel or batch item, which may be left on the host.
        self.is_small = tuple(x.type_rule == PARAMETER and " " not in x.shape for x in self.inputs)
        self.choices = tuple(choices)
        self.first_choice = len(scalars)
        self.takes_layout = not self.outputs[0].keeps_order
        scalars = [*scalars, *((name, True, False) for name, _, _ in choices)]
        scalars += [("keep_layout", True, True)] * self.takes_layout
        self.scalars = tuple((name, is_integer) for name, is_integer, _ in scalars)
        # An operator takes the arguments of the op's first release first, and the others last.
        self.early_inputs = sum(not operand.is_late for operand in self.inputs)
        self.early = tuple(i for i, (_, _, is_late) in enumerate(scalars) if not is_late)
        self.late = tuple(i for i, (_, _, is_late) in enumerate(scalars) if is_late)

    def keeps_order(self, output: Output, scalars: Scalars) -> bool:
        return output.keeps_order or bool(scalars[-1])

    def _output(self, operand: int, like: int, sizes: list[tuple[int, int, int]]) -> Output:
        pattern = self.operands[operand].shape
        is_alike = pattern == self.inputs[like].shape
        sources = None if is_alike else tuple(Source(*fields) for fields in sizes)
        return Output(operand, like, pattern == ANY_SHAPE, sources)

    def check_choices(self, scalars: Scalars) -> None:
        """As the library would, but before a tracer has made a constant of them."""
        values = scalars[self.first_choice :]  # PyTorch 2.4 would trace a zip as strict
        for place, (name, least, most) in enumerate(self.choices):
            value = values[place]
            if not least <= value <= most:
                raise ValueError(
                    f"{self.name}: {name} is {value}, expected a number from {least} to {most}"
                )

    def shape_of(self, output: Output, inputs: Inputs, scalars: Scalars) -> Sequence[int]:
        """The output's shape, for inputs that have a `shape`, whose sizes may be symbols."""
        if output.sizes is None:
            return inputs[output.like].shape  # type: ignore[no-any-return]
        try:
            return [
                inputs[operand].shape[dimension]
                if operand >= 0
                else scalars[self.first_choice + choice]
                if choice >= 0
                else self._fixed_sizes(output, inputs, scalars)[index]
                for index, (operand, dimension, choice) in enumerate(output.sizes)
            ]
        except (AttributeError, IndexError):
            return ()  # an input is missing or of the wrong rank, which the library will report

    def _fixed_sizes(self, output: Output, inputs: Inputs, scalars: Scalars) -> Sequence[int]:
        """The output's shape for the smallest inputs, some of whose sizes hold for any."""
        least = tuple(
            None if x is None else (0, HOST, 1, operand.least_shape, operand.least_shape)
            for operand, x in zip(self.inputs, inputs, strict=True)
        )
        return _native.output_sizes(self.index, output.operand, least, scalars)

    def two_devices(self, index: int, device: object, first: object) -> ValueError:
        """The error for input `index` being on `device` while the first input is on `first`."""
        return ValueError(
            f"{self.name}: {self.inputs[index].name} is on {device}, "
            f"but {self.inputs[0].name} is on {first}"
        )


def memory_order(shape: Sequence[int], strides: Sequence[int]) -> list[int]:
    """The dimensions, slowest first. One that is broadcast, or of size 1, keeps its place."""
    order = list(range(len(shape)))
    movable = [d for d in order if shape[d] != 1 and strides[d] != 0]
    for place, d in zip(movable, sorted(movable, key=lambda d: -strides[d]), strict=True):
        order[place] = d
    return order


OPS = {entry[0]: Op(index, *entry) for index, entry in enumerate(_native.table())}


class Backward(NamedTuple):
    """An op's backward, and how its operands stand to the op's inputs."""

    op: Op
    reads: tuple[int | None, ...]  # which input each of its inputs is; None for grad_output
    writes: tuple[int, ...]  # which input each of its outputs is the gradient of
    scalars: tuple[int | None, ...]  # which scalar each of its own is; None for `deterministic`


def _link(forward: Op, backward: Op) -> Backward:
    position = {x.name: index for index, x in enumerate(forward.inputs)}
    gradients = [x.name.removeprefix("grad_") for x in backward.operands if x.is_output]
    reads = tuple(position.get(x.name) for x in backward.inputs)
    places = {name: index for index, (name, _) in enumerate(forward.scalars)}
    scalars = tuple(places.get(name) for name, _ in backward.scalars)
    return Backward(backward, reads, tuple(position[name] for name in gradients), scalars)


BACKWARDS = {
    name: _link(op, OPS[f"{name}_backward"])
    for name, op in OPS.items()
    if f"{name}_backward" in OPS
}
