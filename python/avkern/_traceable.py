"""Plain questions, in forms that torch.compile traces in each release of PyTorch from 2.4."""

import abc
import sys
from typing import Any, TypeVar

Function = TypeVar("Function")


class AnyTensor(abc.ABC):  # noqa: B024
    """For `isinstance`, it is torch.Tensor, whether or not PyTorch has been imported.

    torch.compile runs the hook. If it traced that, it would go through all of sys.modules.
    """

    @classmethod
    def __subclasshook__(cls, kind: type) -> bool:
        torch = sys.modules.get("torch")
        return torch is not None and issubclass(kind, torch.Tensor)


def attribute(value: object, name: str, default: Any = None) -> Any:
    """Of a name that all tensors have. PyTorch 2.4 traces no `hasattr` or default for a tensor."""
    return getattr(value, name) if isinstance(value, AnyTensor) else getattr(value, name, default)


def has_shape(value: object) -> bool:
    return attribute(value, "shape") is not None


def constant(function: Function) -> Function:
    """As torch.compiler.assume_constant_result, without the seconds that it takes to import."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function
