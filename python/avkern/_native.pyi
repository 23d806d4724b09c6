from collections.abc import Callable
from typing import Any, TypeAlias

# Address, CUDA ordinal or -1 for the host, avk_dtype, shape, and strides in elements.
_View: TypeAlias = tuple[int, int, int, tuple[int, ...], tuple[int, ...]]
_Device: TypeAlias = tuple[str, str, bool, bool, str]
_Operand: TypeAlias = tuple[str, str, bool, bool, int, str | None]
_Scalar: TypeAlias = tuple[str, bool, bool]  # its name; whether it is an integer; and came later
_Choice: TypeAlias = tuple[str, int, int]
# Its index, the input that it is like, and each size's input, dimension and choice.
_Output: TypeAlias = tuple[int, int, list[tuple[int, int, int]]]

version: str
types: list[tuple[str, int]]  # each avk_dtype's name and number

def devices() -> list[_Device]: ...
def open(name: str, /) -> tuple[object, _Device]:
    """A context that lasts for ever, and its device."""

def wait(context: object, stream: int, /) -> None: ...
def table() -> list[tuple[str, list[_Operand], list[_Scalar], list[_Choice], list[_Output]]]: ...
def output_sizes(
    op: int, operand: int, inputs: tuple[_View | None, ...], scalars: tuple[Any, ...], /
) -> tuple[int, ...]:
    """avk_query_shape. The choices follow the scalars."""

def kernels(context: object, op: int, /) -> list[str]: ...
def plan(
    context: object,
    op: int,
    operands: tuple[Any, ...],
    scalars: tuple[Any, ...],
    ordinal: int,
    kernel: str | None = None,
    /,
) -> tuple[str, int]:
    """The kernel that `run` would use, and the bytes that it would copy."""

def run(
    context: object,
    op: int,
    operands: tuple[Any, ...],
    scalars: tuple[Any, ...],
    ordinal: int,
    stream: int,
    threads: int,
    allocate: Callable[[int, int], Any] | None,
    kernel: str | None = None,
    /,
) -> None:
    """Runs an op on operands in the table's order: None, views, or PyTorch tensors on `ordinal`.

    The choices follow the scalars. `allocate(bytes, ordinal)` returns a tensor to use as
    workspace; without it the library uses its own.
    """

def bind_torch(
    tensor: type,
    parameter: type,
    dtypes: dict[Any, int],
    ordinals: dict[Any, int | None],
    watchers: tuple[Callable[[], object], ...],
    has_storage: Callable[[Any], bool],
    exchange: object | None,
    /,
) -> None:
    """Introduces PyTorch's types and devices, and its DLPack exchange API if it has one."""

def locate(tensors: tuple[Any, ...], /) -> int | None:
    """The one ordinal of ordinary tensors whose memory holds their values; Nones are skipped.

    None for any other tensors, and while any of the watchers returns a true value.
    """

def bind_direct(
    is_grad_enabled: Callable[[], bool],
    current_device: Callable[[], int],
    current_stream: Callable[[int], int],
    context_at: Callable[[int], object],
    empty_strided: Callable[[tuple[int, ...], tuple[int, ...], Any], Any],
    empty_like: Callable[[Any], Any],
    workspace: Callable[[int, int], Any],
    /,
) -> None:
    """Hands over what `call_directly` needs, without which it declines everything."""

def call_directly(
    op: int,
    keeps_order: bool,
    inputs: tuple[Any, ...],
    scalars: tuple[Any, ...],
    has_weights: bool,
    /,
) -> Any:
    """Allocates and computes an op's one output on the current GPU; None if it declines.

    With `has_weights`, the inputs after the first are a module's vectors, in any shape, and a call
    that would raise is declined.
    """

def held(root: object, methods: tuple[Any, ...], digests: tuple[Any, ...], /) -> list[Any] | None:
    """A module's tensors, if it is just as `patching._snapshot` has recorded."""

def view(capsule: object, /) -> _View:
    """What a DLPack capsule holds, valid while it lives. An unknown type is 0."""

def allocate(context: object, dtype: int, shape: tuple[int, ...], /) -> object:
    """The owner of a dense array on the context's device."""

def copy(context: object, to: _View, source: _View, /) -> None:
    """Copies between the host and the context's device."""

def export(owner: object, is_versioned: bool, /) -> object:
    """A new DLPack capsule for an array from `allocate`."""
