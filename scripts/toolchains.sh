# The compilers of a release and the means to run what they build, kept outside the checkout.
# Sourced after lib.sh. Each need_* installs what is missing, and sets the variables that it names.
# shellcheck shell=bash disable=SC2034,SC2154

# Installs conda-forge's packages into $cache/NAME, unless it holds just those already.
#     need_conda NAME [OPTION...] PACKAGE...
need_conda() {
    [ "$(cat "$cache/$1/.requested" 2>/dev/null)" = "${*:2}" ] || alone "$cache/mamba" install_conda "$@"
}

install_conda() {
    local prefix=$cache/$1
    if ! command -v micromamba >/dev/null; then
        echo "This needs micromamba, to install compilers from conda-forge: see mamba.readthedocs.io" >&2
        exit 1
    fi
    say "Installing with micromamba, into $prefix: ${*:2}"
    rm -rf "$prefix"
    micromamba create -q -y -r "$cache/mamba" -p "$prefix" --override-channels -c conda-forge "${@:2}" >&2
    echo "${*:2}" >"$prefix/.requested"
}

need_cuda_12() {
    cuda=$cache/cuda-12.9
    need_conda cuda-12.9 cuda-nvcc-impl=12.9 cuda-cudart-dev=12.9 cuda-driver-dev=12.9 cuda-cuobjdump=12.9 cuda-version=12.9
}

need_manylinux() {
    manylinux=$cache/manylinux
    need_conda manylinux gcc_impl_linux-64=13 gxx_impl_linux-64=13 sysroot_linux-64=2.17
}

need_aarch64() {
    aarch64=$cache/aarch64 aarch64_python=$cache/aarch64-python
    need_conda aarch64 gcc_impl_linux-aarch64=14 sysroot_linux-aarch64=2.17
    need_conda aarch64-python --platform linux-aarch64 python=3.12
}

# Debian's MinGW links the old C runtime, whose getenv misses changes to os.environ and whose fmaf is wrong.
need_mingw() {
    mingw=$cache/mingw windows_python=$cache/windows-python
    need_conda mingw gcc_impl_win-64=14 gxx_impl_win-64=14
    need_conda windows-python --platform win-64 python=3.12 lz4-c zstd
}

need_macos() {
    macos_python=$cache/macos-python
    need_conda macos-python --platform osx-arm64 python=3.12
    need_python 'ziglang==0.15.*'
}

# Each setting prevents an abort: wbemprox in `platform`, ucrtbase in NumPy, KMP_AFFINITY in PyTorch,
# and the C++ runtime where a backward pass raises.
need_wine() {
    need_packages wine wine64
    export WINEPREFIX=$cache/wine WINEDEBUG=-all KMP_AFFINITY=disabled LC_ALL=C.UTF-8
    export WINEDLLOVERRIDES="mscoree,mshtml,winedbg.exe,wbemprox=d;ucrtbase,msvcp140,vcruntime140,vcruntime140_1=n,b"
    [ -d "$WINEPREFIX" ] || { in_wine wineboot -i && in_wine winecfg -v win10; } >/dev/null
}

# Python aborts at its start unless its streams are pipes.
in_wine() { : | wine "$@" 2>&1 | cat; }
