"""The manual's examples run, and its table of functions is true."""

import inspect
import re
from pathlib import Path

import pytest

pytest.importorskip("torch")

import avkern

PAGE = (Path(__file__).parents[2] / "docs" / "python.md").read_text()


@pytest.mark.parametrize("code", re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL), ids=len)
def test_example(code):
    exec(compile(code, "python.md", "exec"), {})


def test_the_table_has_each_functions_signature():
    def signature(name):
        parameters = inspect.signature(getattr(avkern, name)).parameters.values()
        words = [p.name if p.default is p.empty else f"{p.name}={p.default!r}" for p in parameters]
        return f"{name}({', '.join(words)})".replace("'", '"')

    functions = set(avkern.__all__) - {"Device", "devices", "use"}
    assert set(re.findall(r"^\| \[`(.*?)`\]", PAGE, re.MULTILINE)) == set(map(signature, functions))
