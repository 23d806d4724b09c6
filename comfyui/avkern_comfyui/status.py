"""Whether the pack acts in this process, and what it tells the user."""

import contextlib
import functools
import logging
import os
import sys
from collections.abc import Iterator
from pathlib import Path

SETTING = "AVK_COMFYUI"
_OFF, _ON = ("0", "off", "false", "no"), ("", "1", "on", "true", "yes")
_OLDEST = (1, 1)

log = logging.getLogger("avkern")


class _Unusable(Exception):
    """The message is the cause, with its remedy."""


@functools.cache
def warn_once(message: str) -> None:
    log.warning("avkern: %s", message)


@contextlib.contextmanager
def or_leave_alone(what: str) -> Iterator[None]:
    """For code that relies on another project's names: a failure is one line, and no more."""
    try:
        yield
    except Exception as error:
        warn_once(f"left {what} alone, as it is not what this version knows ({error!r})")


def _version() -> str:
    requirements = Path(__file__).parents[1] / "requirements.txt"
    remedy = f'run "{sys.executable}" -m pip install -r "{requirements}"'
    try:
        import avkern

        version = avkern.__version__
    except Exception as error:
        raise _Unusable(f"its Python package does not import ({error}); {remedy}") from None
    if tuple(map(int, version.split(".")[:2])) < _OLDEST:
        raise _Unusable(f"its Python package is the older {version}; {remedy}")
    return version


def _device() -> str:
    import torch
    from comfy import model_management

    import avkern

    device = model_management.get_torch_device()
    if device.type not in ("cpu", "cuda") or (device.type == "cuda" and torch.version.hip):
        raise _Unusable(f"it has no kernels for {'ROCm' if torch.version.hip else device}")
    try:
        with avkern.use(str(device)) as opened:
            return f"{opened.name} ({opened.description})"
    except RuntimeError as error:
        raise _Unusable(f"it cannot serve {device} ({error}); python -m avkern says more") from None


@functools.cache
def is_active() -> bool:
    """Decides once, and writes the start-up line. Not to be called before PyTorch is imported."""
    value = os.environ.get(SETTING, "")
    if value.strip().lower() in _OFF:
        log.info("avkern is off, as %s is %s", SETTING, value)
        return False
    try:
        if value.strip().lower() not in _ON:
            raise _Unusable(f"{SETTING} is {value!r}, which is neither on nor off")
        log.info("avkern %s is on, with %s", _version(), _device())
    except _Unusable as reason:
        log.warning("avkern is off, as %s", reason)
    except Exception as error:
        log.warning("avkern is off, as this ComfyUI is not what it knows (%r)", error)
    else:
        return True
    return False
