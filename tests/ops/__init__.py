"""Finds each op's `definition.py`, which holds its formula in plain PyTorch and its `PROBLEMS`.

On float64 tensors a definition is the truth. In narrower types it is a peer to race. It has the
name and the leading arguments of the function in `avkern`. An op's first problem goes through every
generic test, and passes all of its tensors; the others are for its options and their defaults.

For the benchmark, a module may also have:
- `for_racing(definition)`: the form that models use, where that is faster.
- `for_compiler(definition, trained)`: the form that `torch.compile` does best with, or None.
- `arguments(inputs, settings)`: the call's arguments from a case's operands and spec.
"""

import importlib
from pathlib import Path
from types import SimpleNamespace

PROBLEMS = [
    problem
    for path in sorted(Path(__file__).parent.glob("*/definition.py"))
    for problem in importlib.import_module(f"ops.{path.parent.name}.definition").PROBLEMS
]

# Stands in for the package: `definitions.<op>(...)` computes what `avkern.<op>(...)` does.
definitions = SimpleNamespace(**{problem.name: problem.definition for problem in PROBLEMS})
