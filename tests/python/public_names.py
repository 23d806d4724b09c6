"""Lists the public names with their parameters, for comparing one release with another."""

import importlib
import inspect
import pkgutil

import avkern

LAZY = ("patch", "unpatch")  # which `__all__` leaves out


def parameters(function):
    """Each is its name, its kind and its default. None where there is no signature to read."""
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    return [[p.name, p.kind.name, None if p.default is p.empty else repr(p.default)] for p in found]


def is_ours(value):
    owner = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
    return str(owner).startswith("avkern")


def members(prefix, owner):
    listed = getattr(owner, "__all__", dir(owner))
    for name in sorted({*listed, *(LAZY if owner is avkern else ())}):
        value = getattr(owner, name, None)
        declared = any(name in vars(x) for x in getattr(owner, "__mro__", ()) if is_ours(x))
        if name.startswith("_") or inspect.ismodule(value) or not (declared or is_ours(value)):
            continue
        yield f"{prefix}.{name}", parameters(value)
        if inspect.isclass(value) and inspect.ismodule(owner):
            yield from members(f"{prefix}.{name}", value)


def survey():
    found = (module.name for module in pkgutil.walk_packages(avkern.__path__, "avkern."))
    modules = ["avkern", *(name for name in found if "._" not in name)]
    return dict(pair for name in modules for pair in members(name, importlib.import_module(name)))
