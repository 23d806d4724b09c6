"""Every C block of the README and the docs compiles, runs, and prints what it says."""

import pathlib
import re
import subprocess

import pytest

ROOT = pathlib.Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCKS = [
    pytest.param(code, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, code in enumerate(
        re.findall(r"^```c\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
    )
]


@pytest.mark.parametrize("code", BLOCKS)
def test_block(programs, tmp_path, code):
    assert "int main(" in code, "make it a whole program, or mark it as text"
    libraries = programs.parent / "lib"
    (tmp_path / "block.c").write_text(code)
    flags = ["-std=c99", "-Wall", "-Werror", f"-I{ROOT}/include", f"-L{libraries}"]
    links = ["-lavkern", "-lm", f"-Wl,-rpath,{libraries}"]
    subprocess.run(["cc", "block.c", *flags, *links], cwd=tmp_path, check=True)
    output = subprocess.check_output(["./a.out"], cwd=tmp_path, text=True)
    for promised in re.findall(r"/\* prints (.*?) \*/", code):
        assert promised in output


def test_the_first_example(run):
    assert run("first") == "0.5 2.5 7.5 9.5\n"
