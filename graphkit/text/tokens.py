"""Splitting text into tokens, and pointing at one of them in an error.

A token is a plain string and a position is an index into the list of them. Columns are worked out
only for an error, which keeps the usual path short.
"""

from __future__ import annotations

import bisect
import itertools
import re
from collections.abc import Iterator
from typing import NoReturn

from graphkit.ir import GraphkitError

MAX_SIZE = 64 * 2**20
END = ""

# No alternative can backtrack: a string without its closing quote is a token too.
_TOKEN = re.compile(
    r"""
      [(),=:\[\]{}]
    | %\w++
    | @?[^\W\d][\w.]*+
    | [-+]?\.?\w(?:[\w.]|(?<=[eE])[-+])*+
    | [%@]?"(?:[^"\\]|\\.)*+"?
    | \.\.\.
    | \#.*
    | \S
    """,
    re.VERBOSE,
)
_STRING = re.compile(r'"((?:[^"\\]|\\.)*+)"')
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", '"': '"', "\\": "\\"}
_EXCERPT = 100
_LONGEST_MESSAGE = 500


class ParseError(GraphkitError, ValueError):
    """Text that is not a valid program. `line` and `column` count from 1."""

    def __init__(
        self, message: str, line: int = 1, column: int = 1, text: str = "", file: str | None = None
    ) -> None:
        super().__init__(message)
        self.message, self.line, self.column, self.file = message, line, column, file
        start = max(column - 1 - _EXCERPT // 2, 0) if len(text) > _EXCERPT else 0
        self._excerpt = _visible(text[start : start + _EXCERPT].replace("\t", " "))
        self._caret = column - 1 - start

    def __str__(self) -> str:
        place = f"{self.file}, " * bool(self.file) + f"line {self.line}, column {self.column}"
        pointer = f"\n  {self._excerpt}\n  {' ' * self._caret}^" if self._excerpt.strip() else ""
        return f"{place}: {self.args[0]}{pointer}"


def _visible(text: str) -> str:
    """Without the control characters that a terminal would obey."""
    return "".join(c if c.isprintable() else "\N{REPLACEMENT CHARACTER}" for c in text)


def split_lines(text: str) -> list[str]:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").split("\n")


def too_long(file: str | None) -> ParseError:
    return ParseError(f"the text is longer than the limit of {MAX_SIZE >> 20} MiB", file=file)


class Tokens:
    """A cursor over the tokens of one text. Methods that fail raise `ParseError`."""

    def __init__(self, text: str, file: str | None = None) -> None:
        if len(text) > MAX_SIZE:
            raise too_long(file)
        self.file = file
        self.lines = split_lines(text)
        self.tokens: list[str] = []
        self.line_starts: list[int] = []
        self.at = 0
        for line in self.lines:
            self.line_starts.append(len(self.tokens))
            found = _TOKEN.findall(line)
            if found and found[-1][0] == "#":
                found.pop()
            self.tokens += found
        self.tokens += [END, END]  # Looking one token ahead is always safe.

    def peek(self) -> str:
        return self.tokens[self.at]

    def accept(self, token: str) -> bool:
        if self.tokens[self.at] != token:
            return False
        self.at += 1
        return True

    def expect(self, token: str, description: str = "") -> None:
        if self.tokens[self.at] != token:
            self.expected(description or repr(token))
        self.at += 1

    def until(self, closer: str) -> Iterator[None]:
        """Yield once for each item of a list with commas, and step over its `closer`."""
        tokens = self.tokens
        while tokens[self.at] != closer:
            yield
            if tokens[self.at] == ",":
                self.at += 1
            elif tokens[self.at] != closer:
                self.expected(f"',' or {closer!r}")
        self.at += 1

    def name(self, description: str, sigil: str = "") -> str:
        """A word or a string, after its `sigil`."""
        token = self.tokens[self.at]
        name = token[len(sigil) :]
        if not token.startswith(sigil) or not (name[:1].isalnum() or name[:1] in ('"', "_")):
            self.expected(description)
        if name[0] == '"':
            name = self._unquoted(name)
        self.at += 1
        return name

    def string(self) -> str:
        if not self.peek().startswith('"'):
            self.expected("a string")
        return self.name("a string")

    def _unquoted(self, literal: str) -> str:
        def character(escape: re.Match[str]) -> str:
            code = escape[1]
            if len(code) == 1 and code not in _ESCAPED:
                self.fail(f"expected an escape such as \\n, \\\\ or \\u00e9, found \\{code}")
            return _ESCAPED.get(code) or chr(int(code[1:], 16))

        closed = _STRING.fullmatch(literal)
        if closed is None:
            self.fail("expected a closing '\"' on the same line as this string")
        return _ESCAPE.sub(character, closed[1])

    def line_of(self, at: int) -> int:
        return bisect.bisect_right(self.line_starts, at)

    def expected(self, description: str, at: int | None = None) -> NoReturn:
        token = self.tokens[self.at if at is None else at]
        found = "the end of the text" if token == END else repr(token[:40])
        self.fail(f"expected {description}, found {found}", at)

    def invalid(self, error: Exception, at: int, context: str = "") -> NoReturn:
        """Report what a constructor or a verifier raised for the thing that starts `at`."""
        if isinstance(error, ParseError):
            raise error
        self.fail(context + str(error).partition("\n")[0], at)

    def fail(self, message: str, at: int | None = None) -> NoReturn:
        at = self.at if at is None else at
        past_end = self.tokens[at] == END
        at = min(at, len(self.tokens) - 3)
        line, column = max(self.line_of(at), 1), 1
        text = self.lines[line - 1]
        if at >= 0:
            skipped = at - self.line_starts[line - 1]
            token = next(itertools.islice(_TOKEN.finditer(text), skipped, None))
            column += token.end() if past_end else token.start()
        raise ParseError(_visible(message[:_LONGEST_MESSAGE]), line, column, text, self.file)
