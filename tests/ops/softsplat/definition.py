"""Forward warping in plain PyTorch."""

import torch

from ops.problem import Problem, grid, images


def softsplat(x, flow, metric=None, mode="sum", eps="add"):
    """mode: sum, avg, linear or soft. eps: add, zero or clip."""
    finite = flow.isfinite().all(1, keepdim=True)
    x = torch.where(finite, x, 0)
    if mode != "sum":
        metric = None if metric is None else torch.where(finite, metric, 0)
        weight = (
            torch.ones_like(x[:, :1])
            if mode == "avg"
            else metric
            if mode == "linear"
            else metric.exp()
        )
        both = softsplat(torch.cat([x * weight, weight], 1), flow)
        total = both[:, -1:]
        return (
            both[:, :-1]
            / {
                "add": total + 1e-7,
                "zero": total.masked_fill(total == 0, 1),
                "clip": total.clamp(min=1e-7),
            }[eps]
        )
    height, width = x.shape[2:]
    rows, columns = grid(x)
    flow = torch.where(finite, flow, -1e9)  # such a pixel lands nowhere
    to_x, to_y = columns + flow[:, :1], rows + flow[:, 1:]
    left, top = to_x.detach().floor(), to_y.detach().floor()
    out = torch.zeros_like(x).flatten(2)
    for row, row_share in ((top, 1 - (to_y - top)), (top + 1, to_y - top)):
        for column, column_share in ((left, 1 - (to_x - left)), (left + 1, to_x - left)):
            inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
            index = row.clamp(0, height - 1).long() * width + column.clamp(0, width - 1).long()
            out = out.scatter_add(
                2,
                index.expand_as(x).flatten(2),
                (
                    torch.where(inside, x, 0) * torch.where(inside, row_share * column_share, 0)
                ).flatten(2),
            )
    return out.view(x.shape)


PROBLEMS = [
    Problem(softsplat, images(3, 2, 1), ("soft", "zero"), trained=3),
    Problem(softsplat, images(3, 2, 1), ("linear", "add"), trained=3),
    Problem(softsplat, images(3, 2), (None, "avg", "clip"), trained=2),
    Problem(softsplat, images(3, 2), trained=2),
]
