"""A blend of two warps in plain PyTorch."""

from ops.problem import Problem, images
from ops.warp.definition import sampled, warp


def warp_blend(one, two, flow, logit, warp=warp):
    share = logit.sigmoid()
    return share * warp(one, flow[:, :2]) + (1 - share) * warp(two, flow[:, 2:])


def for_racing(definition):
    return lambda *arguments: definition(*arguments, warp=sampled)


PROBLEMS = [Problem(warp_blend, images(3, 3, 4, 1))]
