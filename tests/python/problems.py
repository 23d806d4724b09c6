"""The op table's sample problems, as the parameters of tests."""

import pytest

import ops
from avkern._table import BACKWARDS, OPS


def first_problem(name):
    for problem in ops.PROBLEMS:
        if problem.name == name:
            return problem
    raise LookupError(f"no tests/ops/*/definition.py has a problem for {name}")


_REACHED_BY_AUTOGRAD = {backward.op.name for backward in BACKWARDS.values()}
PROBLEMS = [first_problem(name) for name in OPS if name not in _REACHED_BY_AUTOGRAD]
VARIANTS = [problem for problem in ops.PROBLEMS if problem not in PROBLEMS]


def each(problems):
    return pytest.mark.parametrize("problem", problems, ids=lambda problem: problem.name)


each_problem = each(PROBLEMS)
each_trained_problem = each([problem for problem in PROBLEMS if problem.trained])
