"""A script for gdb: prints, as JSON, which bytes of each kernel's parameters are not padding.

It reads the host's side of the kernels in the loaded file, which clang has compiled for Windows,
and refuses the types that Linux would lay out in another way.
"""

import json
import re
import subprocess

import gdb

UNPORTABLE = {"long", "unsigned long", "long double", "wchar_t"}


def used_bytes(kind, start=0):
    kind = kind.strip_typedefs().unqualified()
    if kind.code == gdb.TYPE_CODE_ARRAY:
        for at in range(0, kind.sizeof, kind.target().sizeof):
            yield from used_bytes(kind.target(), start + at)
    elif kind.code in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION):
        for field in kind.fields():
            assert not field.bitsize, f"{kind} has a bit-field"
            if hasattr(field, "bitpos"):  # static members have none
                yield from used_bytes(field.type, start + field.bitpos // 8)
    else:
        assert str(kind) not in UNPORTABLE, f"a kernel's parameter holds a {kind}"
        yield from range(start, start + kind.sizeof)


def kernel_of(stub):
    """clang puts a prefix on the name, and a mangled name starts with its length."""
    return re.sub(r"(\d+)(__device_stub__)", lambda x: str(int(x[1]) - len(x[2])), stub)


symbols = subprocess.check_output(["nm", gdb.current_progspace().filename], text=True)
kernels = {}
for address, stub in re.findall(r"^(\w+) [Tt] (_Z\w*__device_stub__\w+)$", symbols, re.MULTILINE):
    parameters = gdb.block_for_pc(int(address, 16))
    while not parameters.superblock.is_static:
        parameters = parameters.superblock
    kernels[kernel_of(stub)] = [list(used_bytes(x.type)) for x in parameters.function.type.fields()]
print(json.dumps(kernels))
