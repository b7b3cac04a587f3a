"""Golden tests: a program in a file, some passes, and a file with what they must make of it."""

from __future__ import annotations

import contextlib
import difflib
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from graphkit.ir import Program
from graphkit.ir.printer import format_annotations
from graphkit.passes import Pass, Pipeline
from graphkit.testing import plugin
from graphkit.text import ParseError, load, save


def assert_golden(
    source: str | os.PathLike[str],
    passes: Pass | Iterable[Pass],
    expected: str | os.PathLike[str] | None = None,
) -> Program:
    """Run passes on a `.gk` file, and return the result if it is the program in another.

    That is `name.expected.gk` by default, and `pytest --gk-update` writes it. Relative paths start
    at the folder of the calling file. Names, spacing and comments may differ.
    """
    __tracebackhide__ = True
    folder = Path(sys._getframe(1).f_globals.get("__file__", ".")).parent
    given = folder / source
    wanted = given.with_suffix(".expected.gk") if expected is None else folder / expected
    steps = [passes] if isinstance(passes, Pass) else passes
    after = Pipeline(steps, verify=True).run(load(given))
    if plugin.updating:
        with contextlib.suppress(FileNotFoundError, ParseError):
            if _is_same(load(wanted), after):
                return after  # Its comments stay.
        save(after, wanted)
    elif not wanted.exists():
        raise AssertionError(f"there is no {wanted}; run pytest --gk-update to write it")
    elif not _is_same(golden := load(wanted), after):
        old, new = str(golden).splitlines(), str(after).splitlines()
        diff = "\n".join(difflib.unified_diff(old, new, str(wanted), "the result", lineterm=""))
        raise AssertionError(f"{diff}\nIf the change is right, run pytest --gk-update.")
    return after


def _is_same(a: Program, b: Program) -> bool:
    notes = ([*map(format_annotations, program.body.defined())] for program in (a, b))
    return a == b and next(notes) == next(notes)
