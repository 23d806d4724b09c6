"""Checks the structure of the macOS extension, which cannot be run on Linux."""

import sys

import lief

binary = lief.MachO.parse(sys.argv[1]).at(0)
imported = {symbol.name for symbol in binary.imported_symbols}
assert binary.header.cpu_type == lief.MachO.Header.CPU_TYPE.ARM64
assert binary.build_version.minos[:2] == [11, 0]
assert binary.has_code_signature
assert [library.name for library in binary.libraries if "_native" not in library.name] == [
    "/usr/lib/libSystem.B.dylib"
]
assert "_PyInit__native" in {symbol.name for symbol in binary.exported_symbols}
assert "_dispatch_apply_f" in imported
# It is linked to look names up as it loads, so a missing one of ours would show only then.
assert not [name for name in imported if "avk" in name or "omp" in name.lower().split("_")]
print("arm64, signed, for macOS 11, and needing only libSystem")
