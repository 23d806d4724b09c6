"""Ways to send a call to its operator."""

import torch


class Subclass(torch.Tensor):
    pass


def through_dispatcher(function):
    return lambda x, *rest: function(x.as_subclass(Subclass), *rest).as_subclass(torch.Tensor)


class Module(torch.nn.Module):
    """For torch.export."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, tensors):
        return self.function(*tensors)
