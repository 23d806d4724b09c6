"""scikit-build-core's backend, with NVIDIA's Python packages for what the machine lacks.

As a program, `requirements` prints those packages, and `options` what CMake needs to find them.
"""

import ctypes
import os
import re
import shutil
import sys
from pathlib import Path
from typing import Any

_COMPILER = [f"nvidia-cuda-{part}==13.0.*" for part in ("nvcc", "cccl", "runtime", "crt")]
_COMPILER.append("nvidia-nvvm==13.0.*")
_OLDEST_DRIVER = 13000  # that runs what this compiler makes


def _is_wanted(part: str, settings: Any) -> bool:
    words = f"{os.environ.get('CMAKE_ARGS')} {os.environ.get('SKBUILD_CMAKE_DEFINE')} {settings}"
    return sys.platform == "linux" and not re.search(rf"AVK_{part}\W+OFF", words)


def _driver_version() -> int:
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return 0
    return version.value


def _needs_compiler(settings: Any) -> bool:
    is_named = any(os.environ.get(name) for name in ("CUDACXX", "CUDAToolkit_ROOT"))
    places = os.pathsep.join([os.environ.get("PATH", ""), "/usr/local/cuda/bin"])
    if is_named or shutil.which("nvcc", path=places) or not _is_wanted("CUDA", settings):
        return False
    version = _driver_version()
    if 0 < version < _OLDEST_DRIVER:
        sys.exit(
            f"avkern: this machine's NVIDIA driver is for CUDA {version // 1000}."
            f"{version % 1000 // 10}, and there is no nvcc. Install a release's wheel, or the CUDA "
            "12 toolkit, or a driver from 580 on. To do without CUDA, set "
            "CMAKE_ARGS=-DAVK_CUDA=OFF."
        )
    return version > 0


def requirements(settings: Any = None) -> list[str]:
    needs_headers = _is_wanted("OPENCL", settings) and not Path("/usr/include/CL/cl.h").exists()
    return _COMPILER * _needs_compiler(settings) + ["nvidia-cuda-opencl"] * needs_headers


def options(settings: Any = None) -> dict[str, str]:
    found = {}
    for root in (Path(folder, "nvidia", "cu13") for folder in reversed(sys.path)):
        if (root / "bin/nvcc").exists() and _needs_compiler(settings):
            # The packages have lib/ for lib64/, and no unversioned runtime for CMake to find.
            found["CUDAToolkit_ROOT"] = str(root)
            found["CMAKE_CUDA_COMPILER"] = str(root / "bin/nvcc")
            found["CUDA_CUDART"] = str(root / "lib/libcudart.so.13")
            found["CMAKE_CUDA_FLAGS"] = f"-L{root / 'lib'}"
        if (root / "include/CL/cl.h").exists():
            found["CMAKE_INCLUDE_PATH"] = str(root / "include")
    return found


def _hook(name: str) -> Any:
    from scikit_build_core import build

    return getattr(build, name)


def _with_requirements(name: str) -> Any:
    return lambda config_settings=None: _hook(name)(config_settings) + requirements(config_settings)


def _with_options(name: str) -> Any:
    def hook(folder: str, config_settings: Any = None, metadata_directory: Any = None) -> Any:
        defines = {f"cmake.define.{key}": value for key, value in options(config_settings).items()}
        return _hook(name)(folder, defines | (config_settings or {}), metadata_directory)

    return hook


def __getattr__(name: str) -> Any:
    if name in ("get_requires_for_build_wheel", "get_requires_for_build_editable"):
        return _with_requirements(name)
    return _with_options(name) if name in ("build_wheel", "build_editable") else _hook(name)


if __name__ == "__main__":
    defines = [f"-D{key}={value}" for key, value in options().items()]
    for line in {"requirements": requirements(), "options": defines}[sys.argv[1]]:
        print(line)
