"""A network's weights in the order and the layout that its fast path wants.

They are gathered from the module's own at every call, in two kernels, so that they are never stale.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch

from .._snapshot import Weights

_ALIGNMENT = 64  # elements


class Packing:
    """Built by rearranging `places(name)` as one would the weight, and passing that to `add`."""

    def __init__(self, weights: Weights) -> None:
        self._shapes = {name: tensor.shape for name, tensor in weights.items()}
        self._starts: dict[str, int] = {}
        self._size = 0  # of the joined weights; a zero follows them
        self._pieces: list[torch.Tensor] = []
        self._filters: list[tuple[Sequence[int], Sequence[int], int]] = []
        self._vectors: list[torch.Tensor] = []  # they follow the filters
        self._vector_sizes: list[int] = []
        self._length = 0  # of the filters
        self._indices: dict[torch.device, torch.Tensor] = {}

    def places(self, name: str) -> torch.Tensor:
        """Where each of a weight's elements is among the joined weights."""
        shape = self._shapes[name]
        if name not in self._starts:
            self._starts[name] = self._size
            self._size += shape.numel()
        return torch.arange(shape.numel(), dtype=torch.int32).view(shape) + self._starts[name]

    @staticmethod
    def select(places: torch.Tensor, dim: int, order: Sequence[int | None]) -> torch.Tensor:
        """The slices along `dim` in this order, with zeros for each None."""
        zeros = torch.full_like(places.narrow(dim, 0, 1), -1)
        index = [places.shape[dim] if at is None else at for at in order]
        return torch.cat([places, zeros], dim).index_select(dim, torch.tensor(index))

    def add(self, places: torch.Tensor) -> int:
        """Returns the tensor's position in what `unpack` gives. Filters get their channels last."""
        if places.ndim == 1:
            self._vectors.append(places)
            self._vector_sizes.append(len(places))
            return -len(self._vectors)
        stored = places.movedim(1, -1).clone(memory_format=torch.contiguous_format)
        self._filters.append((places.shape, stored.movedim(-1, 1).stride(), self._length))
        self._pieces.append(
            torch.nn.functional.pad(stored.flatten(), (0, -stored.numel() % _ALIGNMENT), value=-1)
        )
        self._length += len(self._pieces[-1])
        return len(self._filters) - 1

    def finish(self) -> None:
        index = torch.cat(self._pieces + self._vectors)
        self._pieces.clear()
        self._vectors.clear()
        self._indices[index.device] = index.masked_fill_(index < 0, self._size)

    def join(self, weights: Weights) -> torch.Tensor:
        tensors = [weights[name] for name in self._starts]
        return torch._C._nn.flatten_dense_tensors([*tensors, tensors[0].new_zeros(1)])

    def unpack(self, joined: torch.Tensor, dtype: torch.dtype) -> list[torch.Tensor]:
        if joined.device not in self._indices:
            self._indices[joined.device] = self._indices[torch.device("cpu")].to(joined.device)
        gathered = joined.index_select(0, self._indices[joined.device]).to(dtype)
        # One split costs the host far less than a view for each vector does.
        vectors = gathered[self._length :].split_with_sizes(self._vector_sizes)
        return [*[gathered.as_strided(*view) for view in self._filters], *reversed(vectors)]
