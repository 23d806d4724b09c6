"""The manual's examples run, and its table of functions is true."""

import inspect
import re
import textwrap
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

import avkern
import fresh
import small_models
from avkern._table import OPS

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "python.md").read_text("utf-8")
EXAMPLES = [
    pytest.param(textwrap.dedent(code), id=f"{page.stem}-{number}")
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S))
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_example(code):
    if "install()" in code:  # which lasts for the whole process
        fresh.run(code)
    else:
        exec(code, {"model": small_models.vocoder()})


def test_submodules_need_no_import_of_their_own():
    fresh.run("import avkern; avkern.compat.vfi.install, avkern.compat.icefall, avkern.unpatch")


def test_the_operators_keep_the_schemas_that_exported_programs_hold():
    schemas = {str(getattr(torch.ops.avkern, name).default._schema) for name in OPS}
    assert schemas == set((ROOT / "tests" / "abi" / "operators.txt").read_text().splitlines())


def test_the_table_has_each_functions_signature():
    def signature(name):
        parameters = inspect.signature(getattr(avkern, name)).parameters.values()
        words = [p.name if p.default is p.empty else f"{p.name}={p.default!r}" for p in parameters]
        return f"{name}({', '.join(words)})".replace("'", '"')

    functions = set(avkern.__all__) - {"Device", "devices", "use"}
    assert set(re.findall(r"^\| \[`(.*?)`\]", PAGE, re.MULTILINE)) == set(map(signature, functions))
