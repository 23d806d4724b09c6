"""The spatial-correlation-sampler package, for the settings that optical flow uses."""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor, nn

import avkern

Size = int | Sequence[int]


def _square(name: str, size: Size, only: int | None = None) -> int:
    sides = set(size) if isinstance(size, Sequence) else {size}
    if len(sides) != 1 or (only is not None and sides != {only}):
        served = "the same for both axes" if only is None else only
        raise NotImplementedError(f"SpatialCorrelationSampler: {name} is {size}, expected {served}")
    return sides.pop()


def _window(
    kernel_size: Size, patch_size: Size, stride: Size, padding: Size, dilation_patch: Size
) -> tuple[int, int]:
    """The side and the dilation. A kernel of size 1 has no use for its own dilation."""
    _square("kernel_size", kernel_size, 1)
    _square("stride", stride, 1)
    _square("padding", padding, 0)
    side = _square("patch_size", patch_size)
    if side % 2 == 0:
        raise NotImplementedError(
            f"SpatialCorrelationSampler: patch_size is {patch_size}, expected an odd number"
        )
    return side, _square("dilation_patch", dilation_patch)


def spatial_correlation_sample(
    input1: Tensor,
    input2: Tensor,
    kernel_size: Size = 1,
    patch_size: Size = 1,
    stride: Size = 1,
    padding: Size = 0,
    dilation: Size = 1,
    dilation_patch: Size = 1,
) -> Tensor:
    """`[N, patch_size, patch_size, H, W]`: `avkern.correlation`, summed over the channels."""
    side, step = _window(kernel_size, patch_size, stride, padding, dilation_patch)
    means = avkern.correlation(input1, input2, side // 2, step)
    return means.mul_(input1.shape[1]).view(len(means), side, side, *means.shape[2:])


class SpatialCorrelationSampler(nn.Module):
    """`spatial_correlation_sample` as a module."""

    def __init__(
        self,
        kernel_size: Size = 1,
        patch_size: Size = 1,
        stride: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        dilation_patch: Size = 1,
    ) -> None:
        super().__init__()
        _window(kernel_size, patch_size, stride, padding, dilation_patch)
        self.kernel_size, self.patch_size, self.stride = kernel_size, patch_size, stride
        self.padding, self.dilation, self.dilation_patch = padding, dilation, dilation_patch

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        settings = self.kernel_size, self.patch_size, self.stride, self.padding
        return spatial_correlation_sample(
            input1, input2, *settings, self.dilation, self.dilation_patch
        )
