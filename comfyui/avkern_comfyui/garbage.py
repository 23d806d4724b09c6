"""ComfyUI-Frame-Interpolation collects garbage after every frame.

Each collection walks all of ComfyUI's objects, which takes a quarter of a second: ten times as long
as a GPU needs for the frame.
"""

import contextlib
import gc
from collections.abc import Iterator
from typing import Any

from .wrapping import replaced


@contextlib.contextmanager
def short_collections() -> Iterator[None]:
    """Until the block ends, what survives this thread's first collection is not walked again."""
    is_frozen = False

    def collect(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        nonlocal is_frozen
        found = original(*args, **kwargs)
        if not (is_frozen or args or kwargs):
            is_frozen = True
            gc.freeze()
        return found

    try:
        with replaced(gc, "collect", collect):
            yield
    finally:
        if is_frozen:
            gc.unfreeze()
