"""Rewrites the compile commands for clang-tidy, into BUILD/tidy, and prints the files to check.

nvcc's commands become clang's, for the host side alone. A C file that the build lacks
gets the plain flags, unless it belongs to a backend that the build left out.
"""

import json
import pathlib
import shlex
import shutil
import subprocess
import sys

# The analyzer walks each function's paths until it has spent a budget, by default 225000 steps. A
# kernel's loops exhaust any budget, once for each type, tile and instruction set.
KERNEL_BUDGET = ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=10000"]


def cuda_command(words: list[str], file: str) -> list[str]:
    toolkit = (
        pathlib.Path(next(word for word in words if word.endswith("nvcc"))).resolve().parents[1]
    )
    flags = [word for word in words if word.startswith(("-I", "-D"))]
    language = ["-x", "cuda", "--cuda-host-only", f"--cuda-path={toolkit}", "-std=c++20"]
    return ["clang++", *language, "-Wno-unknown-cuda-version", *flags, file]


def repeats(file: str, words: list[str]) -> bool:
    """An op's kernels are one text for every instruction set; vector/ has each set's header."""
    sets = {word.partition("=")[2] for word in words if word.startswith("-DAVK_ISA=")}
    return "/ops/" in file and bool(sets & {"scalar", "avx2"})


def main(build: pathlib.Path) -> None:
    root = pathlib.Path.cwd()
    commands: list[tuple[str, list[str]]] = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file, words = entry["file"], shlex.split(entry["command"])
        file = str((build / file).resolve())
        commands.append((file, cuda_command(words, file) if file.endswith(".cu") else words))
    commands = [(file, words) for file, words in commands if not repeats(file, words)]
    built = {file for file, _ in commands}
    listing = subprocess.check_output(["git", "ls-files", "*.c", "*.cu"], text=True)
    files = []
    for name in listing.splitlines():
        file = str(root / name)
        if file not in built and "cuda" in name:
            print(f"skipped, for want of the CUDA toolkit: {name}", file=sys.stderr)
            continue
        if file not in built and "windows" in name:
            print(f"skipped, for want of Windows' headers: {name}", file=sys.stderr)
            continue
        if file not in built:
            flags = ["-std=c11", "-D_POSIX_C_SOURCE=200809L", f"-I{root}", f"-I{root}/include"]
            commands.append((file, ["cc", *flags, file]))
        files.append(file)
    (build / "tidy").mkdir(exist_ok=True)
    # clang-tidy's wheel has no omp.h, and it cannot parse gcc's.
    for header in pathlib.Path("/usr/lib").glob("llvm-*/lib/clang/*/include/omp.h"):
        shutil.copy(header, build / "tidy")
    for file, words in commands:
        words.insert(1, f"-isystem{build}/tidy")
        if file.endswith(".cu") or any(word.startswith("-DAVK_ISA=") for word in words):
            words[1:1] = KERNEL_BUDGET
    entries = [{"directory": str(build), "file": f, "arguments": words} for f, words in commands]
    (build / "tidy/compile_commands.json").write_text(json.dumps(entries, indent=1))
    print("\n".join(files))


if __name__ == "__main__":
    main(pathlib.Path(sys.argv[1]).resolve())
