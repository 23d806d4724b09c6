"""Ways to send a call to its operator."""

import torch
from torch.utils._pytree import tree_map_only


class Subclass(torch.Tensor):
    pass


def through_dispatcher(function):
    def call(first, *rest):
        first = tree_map_only(torch.Tensor, lambda x: x.as_subclass(Subclass), first)
        return function(first, *rest).as_subclass(torch.Tensor)

    return call


class Module(torch.nn.Module):
    """For torch.export."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, tensors):
        return self.function(*tensors)
