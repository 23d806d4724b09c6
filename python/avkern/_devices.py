"""The device list, the open contexts, and the choice of where host arrays are computed."""

import contextlib
import contextvars
import dataclasses
import functools
import os

from avkern import _native

DEFAULT = ""  # AVK_DEVICE, or without it the CPU


@dataclasses.dataclass(frozen=True)
class _Choice:
    name: str
    outside: "_Choice | None"  # what holds again when the innermost block of `use` ends


_NO_CHOICE = _Choice(DEFAULT, None)
_choice = contextvars.ContextVar("avkern.use", default=_NO_CHOICE)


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


@functools.cache
def why_unserved(ordinal: int) -> str:
    """Why this build cannot compute on a CUDA device; empty if it can. It opens the device."""
    try:
        context_at(ordinal)
    except RuntimeError as error:
        return str(error).removeprefix("avk_open: ")
    return ""


def open_for_host(name: str | None) -> tuple[object, Device]:
    """Where host arrays go under the choice `name`; None stands for the current one."""
    name = _choice.get().name if name is None else name
    if name != DEFAULT:
        return _open(name)
    name = os.environ.get("AVK_DEVICE")
    if not name:
        return _open("cpu")
    try:
        return _open(name)
    except (ValueError, RuntimeError) as error:
        raise type(error)(f"AVK_DEVICE: {error}") from None


class use:
    """Computes host arrays on `device`: "cpu", "cuda", "cuda:N", "opencl", "opencl:N" or "auto".

    The choice holds from this call on, for the current thread or task; as a context manager, until
    the block ends. A backward runs where its forward ran. Arrays on a GPU are not affected.
    A device that is missing raises RuntimeError. One object may serve any number of threads.
    """

    def __init__(self, device: str | Device) -> None:
        name = device.name if isinstance(device, Device) else device
        if not isinstance(name, str):
            raise TypeError(f"use: device is {name!r}, expected a name or one of devices()")
        if name == DEFAULT:
            raise ValueError("use: the device's name is empty")
        self._device = _open(name)[1]
        self._made = _Choice(name, _choice.get().outside)
        self._token = _choice.set(self._made)

    def __enter__(self) -> Device:
        # A block takes over the constructor's choice, which only the same thread or task can undo.
        if _choice.get() is self._made:
            with contextlib.suppress(ValueError, RuntimeError):
                _choice.reset(self._token)
        _choice.set(_Choice(self._made.name, _choice.get()))
        return self._device

    def __exit__(self, *exception: object) -> None:
        _choice.set(_choice.get().outside or _NO_CHOICE)


chosen: str
"""The current choice. torch.compile cannot trace a context variable, but it does guard on a
module's attribute, so a compiled function is compiled again when this changes."""


def __getattr__(name: str) -> str:
    if name == "chosen":
        return _choice.get().name
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
