"""Numbers as people pass them, for where Python needs them before the extension reads them."""

import operator
from typing import Any


def plain(function: str, name: str, value: Any, is_integer: bool) -> Any:
    """An int or a float, from whatever the extension would take for one."""
    try:
        if is_integer:
            return operator.index(value)
        if isinstance(value, int):
            return float(operator.index(value))  # torch.compile makes a constant of a symbol
        if not isinstance(value, (str, bytes)):
            return float(value)
    except (TypeError, ValueError, RuntimeError):
        pass
    expected = "an integer" if is_integer else "a number"
    raise TypeError(f"{function}: {name} is {value!r}, expected {expected}")
