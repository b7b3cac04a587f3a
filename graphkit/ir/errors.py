"""The exceptions that graphkit raises, and the source locations that they point at."""

from __future__ import annotations

import linecache
import os
from typing import NamedTuple


class Location(NamedTuple):
    """A line of the user's source."""

    file: str
    line: int

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"


class GraphkitError(Exception):
    """The base of graphkit's own errors."""

    def add_context(self, text: str) -> None:
        """Append `text` to the message."""
        self.args = (f"{self}\n{text}",)


class VerificationError(GraphkitError):
    """An op or a program breaks a rule that can be checked without running it.

    `at_run_time` is what running the op would have raised, where that is known. It lets a
    violation in code that may never run become a failure at that point.
    """

    def __init__(self, message: str, at_run_time: Exception | None = None) -> None:
        super().__init__(message)
        self.at_run_time = at_run_time

    @classmethod
    def of(cls, error: Exception) -> VerificationError:
        """The build-time form of an exception from Python or NumPy."""
        return cls(str(error), error)


class ScopeError(VerificationError):
    """A symbol is used outside the block that defines it."""


class ConstraintError(GraphkitError, ValueError):
    """A relation that could not be checked when the op was built failed at run time."""


class GuardError(ConstraintError):
    """The arguments are not the ones that a program was specialised for. Nothing has run."""


class UnsupportedError(GraphkitError):
    """Code that cannot be compiled: what, where, and what to write instead."""

    def __init__(self, problem: str, hint: str = "", location: Location | None = None) -> None:
        super().__init__(problem)
        self.hint = hint
        self.location = location

    def __str__(self) -> str:
        place = f"{self.location}    {self.location.text}" if self.location else ""
        return "\n  ".join(part for part in (self.args[0], place, self.hint) if part)

    def add_context(self, text: str) -> None:
        self.hint = f"{self.hint}\n{text}"


class PassError(GraphkitError):
    """A pass failed or was used wrongly."""
