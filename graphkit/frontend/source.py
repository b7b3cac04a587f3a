"""Finding the syntax tree of a Python function, and making sure that it is still the right one."""

from __future__ import annotations
import __future__

import ast
import functools
import itertools
import linecache
import opcode
from types import CodeType
from typing import Any, TypeAlias

from graphkit.ir import UnsupportedError

FunctionNode: TypeAlias = ast.FunctionDef | ast.Lambda
# The instructions that come out the same wherever the definition stands.
_COMPARED = {*opcode.haslocal, *opcode.hasfree, *opcode.hascompare} | {
    number
    for name, number in opcode.opmap.items()
    if name.startswith(("BINARY_", "UNARY_", "IS_OP", "CONTAINS_OP", "LOAD_CONST"))
}
# The place of the constant before it depends on whether the callee was imported.
_CALL_WITH_NAMES = opcode.opmap.get("CALL_KW")
_POSTPONED = __future__.annotations.compiler_flag

# Sources as they were when a function was decorated or pickled: the file may be edited, or absent.
shipped: dict[str, list[str]] = {}


def lines_of(code: CodeType) -> list[str]:
    linecache.checkcache(code.co_filename)
    return linecache.getlines(code.co_filename) or shipped.get(code.co_filename, [])


def remember(function: object) -> None:
    """Read a function's file now, in case it is edited before the function is staged."""
    code = getattr(function, "__code__", None)
    if isinstance(code, CodeType) and (lines := lines_of(code)):
        shipped[code.co_filename] = lines


def syntax_of(code: CodeType) -> FunctionNode:
    """The definition that `code` was compiled from."""
    return _syntax_of(code, code.co_filename)  # Code objects compare without their file.


@functools.lru_cache(1024)
def _syntax_of(code: CodeType, file: str) -> FunctionNode:
    versions = [lines for lines in (lines_of(code), shipped.get(file)) if lines]
    for lines in versions:
        for whole_file in False, True:
            node = _find(code, lines, whole_file)
            if node and (_matches(node, code) or (whole_file and _compiles_to(lines, code))):
                return node
    if not versions or file == "<string>":  # Python 3.13 files the text of `-c` under that name.
        raise UnsupportedError(
            f"the source of {code.co_name} cannot be read",
            "Define it in a file or a notebook cell, or build the program with gk.trace.",
        )
    raise UnsupportedError(
        f"the source of {code.co_name} in {file} is not what Python loaded",
        "If the file has changed, reload the module or start again.",
    )


def _find(code: CodeType, lines: list[str], whole_file: bool) -> FunctionNode | None:
    spans = [
        ((line, column), (end_line, end_column))
        for line, end_line, column, end_column in code.co_positions()
        if line and end_line and column is not None and end_column
    ]
    first = code.co_firstlineno
    if not whole_file and spans:  # Parsing just these lines is much faster, where it works.
        own = lines[first - 1 : max(end[0] for _, end in spans)]
        indented = bool(own) and own[0][:1].isspace()
        lines = ["\n" * (first - 1 - indented), "if 1:\n" * indented, *own]
    try:
        tree = ast.parse("".join(lines))
    except SyntaxError:
        return None
    found = (
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
        and getattr(node, "name", "<lambda>") == code.co_name
        and min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))) == first
    )
    candidates = list(found if code.co_name == "<lambda>" else itertools.islice(found, 1))
    if len(candidates) > 1:  # Several lambdas on one line: the innermost that holds the code.
        candidates = [
            node
            for node in candidates
            if isinstance(body := node.body, ast.expr)
            and spans
            and (body.lineno, body.col_offset) <= max(spans)[0]
            and max(spans)[1] <= (body.end_lineno, body.end_col_offset)
        ]
    if candidates and isinstance(candidates[-1], ast.AsyncFunctionDef):
        raise UnsupportedError(f"{code.co_name} is async", "Compile a plain function.")
    return candidates[-1] if candidates else None  # type: ignore[return-value]


def _matches(node: FunctionNode, code: CodeType) -> bool:
    """Whether `node` compiles to the same names, constants and operators, in the same places."""
    if any(name.startswith("@py") for name in code.co_varnames + code.co_names):
        return True  # pytest has rewritten its assertions.
    is_global = isinstance(node, ast.FunctionDef) and code.co_name not in code.co_freevars
    declaration = f"global {code.co_name}" if is_global else "pass"
    holder = ast.parse(f"def holder({', '.join(code.co_freevars)}): {declaration}")
    statement = node if isinstance(node, ast.stmt) else ast.copy_location(ast.Expr(node), node)
    holder.body[0].body.append(statement)  # type: ignore[attr-defined]
    try:
        compiled = compile(holder, "", "exec", code.co_flags & _POSTPONED, dont_inherit=True)
    except SyntaxError:
        return False
    for _ in range(2):
        compiled = [const for const in compiled.co_consts if isinstance(const, CodeType)][-1]
    return _fingerprint(compiled) == _fingerprint(code)


def _compiles_to(lines: list[str], code: CodeType) -> bool:
    """The exact test, for when the rest of the file affects the code more than is allowed for."""
    found = [compile("".join(lines), code.co_filename, "exec", dont_inherit=True)]
    for outer in found:
        found += [const for const in outer.co_consts if isinstance(const, CodeType)]
    return code in found


def _fingerprint(code: Any) -> object:
    if not isinstance(code, CodeType):
        return code if isinstance(code, frozenset) else repr(code)
    instructions = zip(
        code.co_code[::2], code.co_code[1::2], code.co_positions(), code.co_code[2::2]
    )
    return (
        # A method's private names have its class in front.
        [name.rpartition("__")[2] for name in code.co_varnames + code.co_names],
        [_fingerprint(const) for const in code.co_consts],
        {each[:3] for each in instructions if each[0] in _COMPARED and each[3] != _CALL_WITH_NAMES},
    )
