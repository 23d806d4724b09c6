"""The device list, the open contexts, and the choice of where host arrays are computed."""

import contextvars
import dataclasses
import functools
import os

from avkern import _native

DEFAULT = ""  # AVK_DEVICE, or without it the CPU

_chosen = contextvars.ContextVar("avkern.use", default=DEFAULT)


@dataclasses.dataclass(frozen=True)
class Device:
    """An entry of `devices()`."""

    name: str
    """What `use` takes: "cuda:0", "opencl:1", "cpu"."""
    description: str
    """The hardware's own name."""
    available: bool
    is_gpu: bool
    reason: str
    """Why it is not available; empty if it is."""


def devices() -> list[Device]:
    """Lists every device. A backend that has none has one unavailable entry, which says why."""
    return [Device(*fields) for fields in _native.devices()]


@functools.cache
def _open(name: str) -> tuple[object, Device]:
    context, fields = _native.open(name)
    return context, Device(*fields)


@functools.cache
def context_at(ordinal: int) -> object:
    """The context of a CUDA device, or for a negative ordinal the CPU's."""
    return _open(f"cuda:{ordinal}" if ordinal >= 0 else "cpu")[0]


def open_for_host(name: str | None) -> tuple[object, Device]:
    """Where host arrays go under the choice `name`; None stands for the current one."""
    name = _chosen.get() if name is None else name
    if name != DEFAULT:
        return _open(name)
    try:
        return _open(os.environ.get("AVK_DEVICE") or "cpu")
    except (ValueError, RuntimeError) as error:
        raise type(error)(f"AVK_DEVICE: {error}") from None


class use:
    """Computes host arrays on `device`: "cpu", "cuda", "cuda:N", "opencl", "opencl:N" or "auto".

    The choice holds from this call on, for the current thread or task; as a context manager, until
    the block ends. A backward runs where its forward ran. Arrays on a GPU are not affected.
    A device that is missing raises RuntimeError.
    """

    def __init__(self, device: str | Device) -> None:
        name = device.name if isinstance(device, Device) else device
        if not isinstance(name, str):
            raise TypeError(f"use: device is {name!r}, expected a name or one of devices()")
        if name == DEFAULT:
            raise ValueError("use: the device's name is empty")
        self._name, self._device = name, _open(name)[1]
        self._tokens = [_chosen.set(name)]  # one for each open block; the first block takes this
        self._was_entered = False

    def __enter__(self) -> Device:
        if self._was_entered:
            self._tokens.append(_chosen.set(self._name))
        self._was_entered = True
        return self._device

    def __exit__(self, *exception: object) -> None:
        _chosen.reset(self._tokens.pop())


chosen: str
"""The current choice. torch.compile cannot trace a context variable, but it does guard on a
module's attribute, so a compiled function is compiled again when this changes."""


def __getattr__(name: str) -> str:
    if name == "chosen":
        return _chosen.get()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
