"""The texts that a function may have been compiled from.

Python keeps no source, and a file may be edited, replaced or on another machine by the time that a
function is staged. So files are read early, and each version that is seen is kept.
"""

from __future__ import annotations

import ast
import linecache
import os
import sys
import types
from collections.abc import Iterator
from typing import Any

Lines = tuple[str, ...]
_STANDARD_LIBRARY = os.path.dirname(types.__file__) + os.sep
_MAGIC_CALLS = ("run_cell_magic", "run_line_magic")

_versions: dict[str, list[Lines]] = {}
_specs: dict[str, object] = {}
"""The spec of each module when its file was read. Reloading a module gives it another."""


def keep(file: str, lines: Lines) -> None:
    known = _versions.get(file, [])
    if lines and lines not in known:
        _versions[file] = [lines, *known]


def remember(function: object) -> None:
    """Read the files of a function and of whatever may be its helpers, before they are edited.

    Helpers can arrive as arguments, so those are all modules but other installed packages.
    """
    if isinstance(function, types.FunctionType):
        _read(function.__code__.co_filename, function.__globals__)
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    for name, module in sys.modules.copy().items():
        top = name.partition(".")[0]
        if top == "graphkit" or not issubclass(type(module), types.ModuleType):
            continue
        namespace = object.__getattribute__(module, "__dict__")  # A lazy module stays unloaded.
        file, spec = namespace.get("__file__"), namespace.get("__spec__")
        if not isinstance(file, str) or _specs.get(name, ...) is spec or not file.endswith(".py"):
            continue
        if top == package or not ("-packages" in file or file.startswith(_STANDARD_LIBRARY)):
            _read(file, namespace)
            _specs[name] = spec


def versions_of(function: types.FunctionType) -> Iterator[Lines]:
    """The texts that may hold a function's definition, from the cheapest to find."""
    file = function.__code__.co_filename
    known = _versions.get(file, [])
    yield from known
    if (lines := _read(file, function.__globals__)) and lines not in known:
        yield lines
    if file.startswith("<") and callable(get_shell := function.__globals__.get("get_ipython")):
        yield from _magic_bodies(get_shell())


def _read(file: str, namespace: dict[str, Any]) -> Lines:
    """The text of a file now. The namespace has the loader, for a module in a zip file."""
    linecache.checkcache(file)
    keep(file, lines := tuple(linecache.getlines(file, namespace)))
    return lines


def _magic_bodies(shell: Any) -> Iterator[Lines]:
    """The code under IPython's `%%time` and its kin, which is a string in the cell that ran."""
    entries = [entry for entry in linecache.cache.copy().values() if len(entry) == 4]
    cells = ["".join(lines) for _, modified, lines, _ in entries if modified is None]
    for cell in reversed(cells):
        yield from _magic_arguments(shell, cell)


def _magic_arguments(shell: Any, cell: str) -> Iterator[Lines]:
    if not any(name in cell for name in _MAGIC_CALLS):
        return
    try:
        tree = ast.parse(cell)
    except SyntaxError:
        return
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Attribute(_, name), [*_, ast.Constant(str(text))]):
                if name in _MAGIC_CALLS:
                    body = shell.transform_cell(text)
                    yield tuple(body.splitlines(keepends=True))
                    yield from _magic_arguments(shell, body)
