"""Adaptive collaboration of flows in plain PyTorch."""

from ops.problem import Problem, grid


def adacof(x, weight, offset_y, offset_x, dilation=1):
    size = round(weight.shape[1] ** 0.5)
    rows, columns = grid(weight)
    channels, height, width = x.shape[1:]

    def sample(row, column):
        index = (
            row.nan_to_num(0).clamp(0, height - 1).long() * width
            + column.nan_to_num(0).clamp(0, width - 1).long()
        )
        return (
            x.flatten(2)
            .gather(2, index.flatten(2).expand(-1, channels, -1))
            .unflatten(2, weight.shape[2:])
        )

    out = 0
    for tap in range(size * size):
        down, right = offset_y[:, tap : tap + 1], offset_x[:, tap : tap + 1]
        # trunc(), not floor(): negative offsets extrapolate, and trained weights rely on it.
        p, q = down - down.detach().trunc(), right - right.detach().trunc()
        row = rows + tap // size * dilation + down.detach().trunc()
        column = columns + tap % size * dilation + right.detach().trunc()
        upper = (1 - q) * sample(row, column) + q * sample(row, column + 1)
        lower = (1 - q) * sample(row + 1, column) + q * sample(row + 1, column + 1)
        out = out + weight[:, tap : tap + 1] * ((1 - p) * upper + p * lower)
    return out


def for_compiler(definition, trained):
    """It takes minutes to compile."""
    return None


PROBLEMS = [Problem(adacof, lambda n, w: [(n, 2, 6, w + 2), *[(n, 4, 4, w)] * 3], (2,), trained=4)]
