"""`.gk` files: a version line and the text of a program, in UTF-8."""

from __future__ import annotations

import codecs
import contextlib
import itertools
import os
import stat
import warnings

from graphkit.ir import Program
from graphkit.ir.sharing import may_overlap
from graphkit.text.parser import VERSION, Parser
from graphkit.text.tokens import MAX_SIZE, ParseError, split_lines, too_long


def save(program: Program, path: str | os.PathLike[str]) -> None:
    """Write `program` to a file. A reader sees the old file or the new one, never a part.

    It warns if `load` could not give the same program back.
    """
    if not isinstance(program, Program):
        raise TypeError(f"save takes a Program and then a path, not {type(program).__name__}")
    text = f"graphkit {VERSION}\n{program}\n"
    data = text.encode()
    if problem := _problem(program, data):
        warnings.warn(f"{os.fspath(path)} will not load as it was saved: {problem}", stacklevel=2)
    try:
        _write(os.fspath(path), data)
    except OSError as error:  # Name the user's file, and not the temporary one.
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None


def _problem(program: Program, data: bytes) -> str | None:
    for (a, x), (b, y) in itertools.combinations(program.hidden.items(), 2):
        if may_overlap(x, y) and program.history.written(program.aliases.all_roots((a, b))):
            return f"{a} and {b} share memory, and each is saved as a copy"
    try:
        Parser(_decode(data, None)).program()
    except ParseError as error:
        return error.message
    return None


def _write(path: str, data: bytes) -> None:
    mode = os.stat(path).st_mode if os.path.exists(path) else None
    if mode is not None and not stat.S_ISREG(mode):  # A pipe or a device must not be replaced.
        with open(path, "wb") as stream:
            stream.write(data)
        return
    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".{os.urandom(8).hex()}.gk.tmp")
    try:
        with open(temporary, "xb") as stream:
            if mode is not None:
                os.chmod(temporary, stat.S_IMODE(mode))
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(temporary, target)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(temporary)


def load(path: str | os.PathLike[str]) -> Program:
    """Read and verify the program in a file. Its symbols are located at the file's lines."""
    file = os.fspath(path)
    with open(file, "rb") as stream:
        data = stream.read(MAX_SIZE + 1)
    return Parser(_decode(data, file), file).program()


def _decode(data: bytes, file: str | None) -> str:
    if len(data) > MAX_SIZE:
        raise too_long(file)
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # As PowerShell writes.
    encoding = "UTF-16" if wide else "UTF-8"
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        before = split_lines(data[: error.start].decode(encoding, "replace"))
        message = f"expected {encoding}, found the byte {data[error.start]:#04x}; save it as UTF-8"
        raise ParseError(message, len(before), len(before[-1]) + 1, file=file) from None
