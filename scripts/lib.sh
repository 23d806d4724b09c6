# Shared by the scripts, which source it: installing what they need, and building.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/avkern

say() { printf '\n== %s\n' "$*" >&2; }

# Installs those of the named Debian packages that are missing.
need_packages() {
    if ! command -v dpkg-query >/dev/null; then
        say "Not Debian or Ubuntu, so assuming that you have the equivalents of: $*"
        return
    fi
    local package missing=() as_root=()
    for package in "$@"; do
        dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    say "Installing with apt-get: ${missing[*]}"
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

need_build_tools() {
    need_packages build-essential cmake ninja-build pkg-config libpng-dev opencl-c-headers "$@"
}

# Sets $python to an interpreter, kept outside the checkout, that has the given requirements.
need_python() { need_python_in "$cache/venv" "$@"; }

# The same with PyTorch. Where python3 has it, the interpreter sees that one's packages.
need_python_with_torch() {
    if ! python3 -c 'import torch' 2>/dev/null; then
        need_python torch "$@"
        return
    fi
    need_python_in "$cache/beside-$(python3 -c 'import sys; print(sys.implementation.cache_tag)')" pip
    python3 -c 'import sys; print(*filter(None, sys.path), sep="\n")' \
        >"$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/beside.pth"
    need_python_in "${python%/bin/python}" "$@"
}

need_python_in() {
    local venv=$1
    shift
    if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
        need_packages python3-venv python3-dev
        python3 -m venv --clear "$venv"
    fi
    python=$venv/bin/python
    if ! "$python" -m pip install -q --no-index --disable-pip-version-check "$@" 2>/dev/null; then
        say "Installing with pip, into $venv: $*"
        "$python" -m pip install -q --disable-pip-version-check "$@"
    fi
}

# What to compile for this machine's NVIDIA GPUs, as a CMake list; empty if it has none. A card that
# the toolkit does not know gets PTX.
gpu_architectures() {
    local known
    known=$(PATH=$PATH:/usr/local/cuda/bin "${CUDACXX:-nvcc}" --list-gpu-code 2>/dev/null | xargs || true)
    { nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null || true; } | tr -d . |
        awk -v known=" $known " '/^[0-9]+$/ && $1 >= 75 {
            print !index(known, " sm_" $1 " ") ? "80-virtual" : $1 == 90 ? "90a-real" : $1 "-real"
        }' | sort -u | paste -sd';'
}

# Configures a preset into build/<name>, with any further CMake arguments, and builds it.
build() {
    local preset=$1 name=$2
    shift 2
    say "Building in build/$name"
    cmake -S "$root" --preset "$preset" -B "$root/build/$name" "$@" | { grep 'avkern:' || true; }
    cmake --build "$root/build/$name"
}

# The same, with CUDA code for this machine's GPUs, or else for the preset's.
build_for_this_machine() {
    local architectures
    architectures=$(gpu_architectures)
    build "$@" ${architectures:+"-DCMAKE_CUDA_ARCHITECTURES=$architectures"}
}
