"""Calls on NumPy, CuPy and other DLPack arrays. None of their libraries is imported here.

NumPy and CuPy allocate their own results, and CuPy's run on its current stream. Any other array
gets the library's memory through DLPack, after a wait, since nothing tells its stream.
"""

import contextlib
import sys
from types import ModuleType
from typing import Any, NamedTuple

from avkern import _devices, _native, _numbers
from avkern._table import HOST, PARAMETER, Inputs, Op, Scalars

number = _numbers.plain

_TYPES = dict(_native.types)
_DL_CPU, _DL_CUDA, _DL_CUDA_MANAGED = 1, 2, 13  # DLPack's device types
_DL_DEFAULT_STREAM = 1


class _View(NamedTuple):
    address: int
    ordinal: int
    dtype: int  # 0 for a type that the library lacks
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Result:
    """The library's memory, for any consumer of DLPack. Its values are there before it is seen."""

    def __init__(self, like: _View, shape: tuple[int, ...]) -> None:
        self._owner = _native.allocate(_devices.context_at(like.ordinal), like.dtype, shape)
        self._device = (_DL_CPU, 0) if like.ordinal == HOST else (_DL_CUDA, like.ordinal)
        self.shape = shape

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or dl_device not in (None, self._device):
            raise BufferError("avkern exports its results in place only")
        return _native.export(self._owner, max_version is not None and max_version[0] >= 1)


def _library_of(array: object) -> ModuleType | None:
    """numpy or cupy, for their arrays."""
    for name in ("numpy", "cupy"):
        library = sys.modules.get(name)
        if library and isinstance(array, library.ndarray):
            return library
    return None


def _namespace_of(array: Any) -> Any:
    if library := _library_of(array):
        return library
    if hasattr(array, "__array_namespace__"):
        return array.__array_namespace__()
    return sys.modules.get(type(array).__module__.partition(".")[0])


def _view_direct(array: Any, library: ModuleType) -> tuple[_View, object]:
    """Unlike DLPack, this takes read-only arrays and bfloat16 in every version of NumPy."""
    dtype = _TYPES.get(array.dtype.name, 0)
    if library.__name__ == "numpy":
        address, ordinal = array.__array_interface__["data"][0], HOST
    elif library.cuda.runtime.is_hip:
        raise BufferError("CuPy arrays on ROCm are not supported")
    else:
        address, ordinal = array.data.ptr, array.device.id
    size = array.itemsize or 1
    is_odd = any(step < 0 or step % size for step in (address, *array.strides))
    if dtype and (is_odd or not array.dtype.isnative):
        return _view_direct(array.astype(array.dtype.newbyteorder("="), order="C"), library)
    strides = tuple(step // size for step in array.strides)
    return _View(address, ordinal, dtype, array.shape, strides), array


def _view(array: Any, stream: int = 0) -> tuple[_View, object]:
    """The array's memory, ready for work on `stream`, and the object that keeps it alive."""
    if library := _library_of(array):
        return _view_direct(array, library)
    on_cuda = array.__dlpack_device__()[0] in (_DL_CUDA, _DL_CUDA_MANAGED)
    order = {"stream": stream or _DL_DEFAULT_STREAM} if on_cuda else {}
    try:
        capsule = array.__dlpack__(**order, max_version=(1, 0))
    except TypeError:  # a producer from before DLPack 1.0
        capsule = array.__dlpack__(**order)
    return _View(*_native.view(capsule)), capsule


def _name_of(ordinal: int) -> str:
    return "cpu" if ordinal == HOST else f"cuda:{ordinal}"


def _check(op: Op, inputs: Inputs, views: list[Any]) -> None:
    for index, (operand, view) in enumerate(zip(op.inputs, views, strict=True)):
        if view is None:
            continue
        if not view.dtype:
            dtype = getattr(inputs[index], "dtype", "of another type")
            raise TypeError(
                f"{op.name}: {operand.name} is {dtype}, "
                "expected float32, float16, bfloat16 or float64"
            )
        if view.ordinal != views[0].ordinal and not (op.is_small[index] and view.ordinal == HOST):
            raise op.two_devices(index, _name_of(view.ordinal), _name_of(views[0].ordinal))


def _call(op: Op, inputs: Inputs, scalars: Scalars, stream: int) -> Any:
    held = [(None, None) if array is None else _view(array, stream) for array in inputs]
    views: list[Any] = [view for view, _ in held]
    _check(op, inputs, views)
    (output,) = op.outputs
    like, ordinal = inputs[output.like], views[0].ordinal
    context = _devices.open_for_host(None)[0] if ordinal == HOST else _devices.context_at(ordinal)
    shape = tuple(op.shape_of(output, tuple(views), scalars))
    if library := _library_of(like):
        dtype, order = like.dtype.newbyteorder("="), "K" if op.keeps_order(output, scalars) else "C"
        result = library.empty_like(library.asarray(like), dtype, order, shape=shape)
    else:
        result = _Result(views[output.like], shape)
    _native.run(context, op.index, (*views, _view(result)[0]), scalars, ordinal, stream, 0, None)
    if ordinal != HOST and not all(x is None or _library_of(x) for x in inputs):
        _native.wait(context, stream)
    from_dlpack = None if library else getattr(_namespace_of(like), "from_dlpack", None)
    return from_dlpack(result) if from_dlpack else result


def call(op: Op, inputs: Inputs, scalars: Scalars) -> Any:
    """Runs an op that has one output, and returns it as an array of the inputs' kind."""
    for operand, array in zip(op.inputs, inputs, strict=True):
        if not hasattr(array, "__dlpack__") and not (array is None and operand.is_optional):
            raise TypeError(
                f"{op.name}: {operand.name} is of type {type(array).__name__}, expected a tensor "
                "or an array that supports DLPack"
            )
    inputs = tuple(
        _as_parameter(array, inputs[0]) if operand.type_rule == PARAMETER else array
        for operand, array in zip(op.inputs, inputs, strict=True)
    )
    for array in inputs:
        library = _library_of(array)
        if library and library.__name__ == "cupy":
            with array.device:
                return _call(op, inputs, scalars, library.cuda.get_current_stream().ptr)
    return _call(op, inputs, scalars, 0)


def _as_float32(array: Any) -> Any:
    """For NumPy's and CuPy's arrays. CuPy would make the copy on its current device."""
    with (
        array.device if _library_of(array) is sys.modules.get("cupy") else contextlib.nullcontext()
    ):
        return array.astype("float32")


def _as_parameter(array: Any, data: Any) -> Any:
    """An array of a third floating-point type as float32, where its library can convert it."""
    dtype = getattr(array, "dtype", None)
    if dtype is None or (type(array) is type(data) and dtype == data.dtype):
        return array
    if _library_of(array):
        is_floating = dtype.kind == "f" or dtype.name in _TYPES
        return _as_float32(array) if is_floating and dtype != "float32" else array
    namespace = _namespace_of(array)
    if hasattr(namespace, "isdtype") and namespace.isdtype(dtype, "real floating"):
        return namespace.astype(array, namespace.float32, copy=False)
    return array


def as_floating(mask: Any) -> Any:
    """A boolean or integer array as float32, where its library can convert it."""
    if _library_of(mask):
        return _as_float32(mask) if mask.dtype.kind in "biu" else mask
    namespace = _namespace_of(mask)
    is_array = hasattr(namespace, "isdtype") and hasattr(mask, "__dlpack__")
    if is_array and namespace.isdtype(mask.dtype, ("bool", "integral")):
        return namespace.astype(mask, namespace.float32)
    return mask


def per_item(values: Any, batch: Any) -> Any:
    """`values` as a parameter with one for each item of `batch`, a single one being repeated.

    None if it is no array.
    """
    if not hasattr(values, "__dlpack__"):
        return None
    namespace = _namespace_of(values)
    if not hasattr(namespace, "broadcast_to") or not hasattr(batch, "shape"):
        return values
    if _library_of(values) and values.dtype.kind in "biu":
        values = _as_float32(values)
    values = namespace.reshape(values, (-1,))
    count = tuple(batch.shape[:1]) or (1,)
    return namespace.broadcast_to(values, count) if values.shape[0] == 1 else values


def is_deterministic() -> bool:
    return False


def identity(x: Any, backward: Op, scalars: Scalars) -> Any:
    """These arrays have no backward pass."""
    return x
