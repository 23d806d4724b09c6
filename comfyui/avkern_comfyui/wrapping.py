"""Putting code around other projects' functions and nodes."""

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Iterator
from typing import Any

_WRAPPED = "_avkern_wrapped"


@contextlib.contextmanager
def replaced(owner: object, name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """Until the block ends, this thread's calls of `owner.name` are `wrapper(original, ...)`."""
    original, thread = getattr(owner, name), threading.get_ident()

    @functools.wraps(original, updated=())
    def either(*args: Any, **kwargs: Any) -> Any:
        if threading.get_ident() == thread:
            return wrapper(original, *args, **kwargs)
        return original(*args, **kwargs)

    setattr(owner, name, either)
    try:
        yield
    finally:
        setattr(owner, name, original)


def wrap_method(kind: type, name: str, wrapper: Callable[..., Any]) -> None:
    """Makes a method or a class method `wrapper(original, ...)`, unless that has been done."""
    member = inspect.getattr_static(kind, name)
    original = member.__func__ if isinstance(member, classmethod) else member
    if not inspect.isfunction(original) or inspect.iscoroutinefunction(original):
        raise TypeError(f"{kind.__name__}.{name} is not a plain method")
    if hasattr(original, _WRAPPED):
        return

    @functools.wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(method, _WRAPPED, True)
    setattr(kind, name, classmethod(method) if isinstance(member, classmethod) else method)
