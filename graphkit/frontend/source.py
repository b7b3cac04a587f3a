"""Finding the syntax tree of the function that Python loaded.

No text is taken on trust. A definition is the function's source only if it compiles to the same
instructions, names and constants.
"""

from __future__ import annotations
import __future__

import ast
import functools
import inspect
import itertools
import linecache
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple, TypeAlias

from graphkit.frontend.versions import Lines, versions_of
from graphkit.ir import UnsupportedError
from graphkit.ir.quiet import warnings_ignored

FunctionNode: TypeAlias = ast.FunctionDef | ast.Lambda
_Definition: TypeAlias = FunctionNode | ast.AsyncFunctionDef
_POSTPONED = __future__.annotations.compiler_flag
# The other flags say only where the definition stands.
_BEHAVIOUR = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR
_BEHAVIOUR |= inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR

_last_used: dict[str, Lines] = {}


class Source(NamedTuple):
    lines: Lines
    node: _Definition


def syntax_of(function: FunctionType) -> FunctionNode:
    """The definition that `function` was compiled from."""
    lines, node = source_of(function)
    if isinstance(node, ast.AsyncFunctionDef):
        raise UnsupportedError(f"{node.name} is async", "Compile a plain function.")
    _last_used[function.__code__.co_filename] = lines
    return node


def staged_lines(file: str) -> list[str]:
    """The text of a file that the line numbers of a staged program refer to."""
    return list(_last_used.get(file) or linecache.getlines(file))


def source_of(function: FunctionType) -> Source:
    code = function.__code__
    file = code.co_filename
    memo = _memo(code, file)  # Code objects compare without their file.
    if memo:
        return memo[0]
    readable = False
    with warnings_ignored():  # Python gave the text's warnings when it loaded it.
        for lines in versions_of(function):
            readable = True
            if (node := _find(function, lines)) is not None:
                memo.append(Source(lines, node))
                return memo[0]
    if not readable or file.startswith("<"):  # Several texts may share a name such as "<string>".
        raise UnsupportedError(
            f"the source of {code.co_name} cannot be read",
            "Define it in a file or a notebook cell, or build the program with gk.trace.",
        )
    raise UnsupportedError(
        f"the source of {code.co_name} in {file} is not what Python loaded",
        "If the file has changed, reload the module or start again.",
    )


@functools.lru_cache(1024)
def _memo(code: CodeType, file: str) -> list[Source]:
    """A place for the source of some code, which must not keep a function's globals alive."""
    return []


def _find(function: FunctionType, lines: Lines) -> _Definition | None:
    """Python compiles `a.f()` in another way if the file imports `a`, so each try says which."""
    code, namespace = function.__code__, function.__globals__
    wanted = _fingerprint(code)
    modules = [name for name in names_in(code) if type(namespace.get(name)) is ModuleType]
    for node in _definitions(_parsed(_own_lines(code, lines)), code):  # This is much faster.
        if wanted in _compiled_alone(code, node, modules):
            return node
    tree = _parsed(lines)
    for node in _definitions(tree, code):
        for imported in _imported(tree), []:  # IPython compiles each statement by itself.
            if wanted in _compiled_alone(code, node, imported):
                return node
    for twin in _compiled(_as_loaded(function, lines), code):  # The rest of the file has effects.
        if twin.co_name == code.co_name and _fingerprint(twin) == wanted:
            there = [x for x in _definitions(tree, code) if _first_line(x) == twin.co_firstlineno]
            if len(there) == 1:
                return there[0]
    return None


def _own_lines(code: CodeType, lines: Lines) -> Lines:
    first = code.co_firstlineno
    own = lines[first - 1 : max((end or 0 for _, end, _, _ in code.co_positions()), default=0)]
    indented = bool(own) and own[0][:1].isspace()
    return ("\n" * (first - 1 - indented), "if 1:\n" * indented, *own)


def _parsed(lines: Lines) -> ast.Module:
    try:
        return ast.parse("".join(lines))
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def _definitions(tree: ast.Module, code: CodeType) -> list[_Definition]:
    """Those with the code's name, nearest first: an edit elsewhere may have moved it."""
    found = [
        node
        for node in ast.walk(tree)
        if isinstance(node, _Definition) and getattr(node, "name", "<lambda>") == code.co_name
    ]
    return sorted(found, key=lambda node: abs(_first_line(node) - code.co_firstlineno))


def _first_line(node: _Definition) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _imported(scope: ast.AST) -> list[str]:
    names = []
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.alias) and node.name != "*":
            names.append(node.asname or node.name.partition(".")[0])
        elif not isinstance(node, _Definition | ast.ClassDef | ast.expr):
            names += _imported(node)
    return names


def _compiled_alone(code: CodeType, node: _Definition, imported: Iterable[str]) -> list[object]:
    """The fingerprint of `node` in surroundings like those of `code`, if it compiles there."""
    scopes = code.co_qualname.split(".")
    classes = [a for a, b in itertools.pairwise(scopes) if "<" not in a + b or b == "<lambda>"]
    owner = next((name for name in reversed(classes) if name.isidentifier()), "_")
    # The class decides how private names are mangled, and "_" leaves them alone.
    text = "".join(f"import {name}\n" for name in imported if name.isidentifier())
    text += f"class {owner}:\n def holder({', '.join(code.co_freevars)}): "
    is_global = not isinstance(node, ast.Lambda) and code.co_name not in code.co_freevars
    tree: Any = _parsed((text, f"global {code.co_name}" if is_global else "pass"))
    if not tree.body:
        return []
    statement = node if isinstance(node, ast.stmt) else ast.copy_location(ast.Expr(node), node)
    tree.body[-1].body[0].body.append(statement)
    for holder in _compiled(tree, code)[2:3]:  # After the module and the class.
        own = [twin for twin in _inner(holder) if twin.co_name == code.co_name]
        own = own or [twin for twin in nested_code(holder) if twin.co_name == code.co_name]
        return [_fingerprint(twin) for twin in own[-1:]]  # Lambdas in its defaults come first.
    return []


def _compiled(tree: ast.Module, code: CodeType) -> list[CodeType]:
    """All the code objects of `tree`, made with the flags that `code` was."""
    try:
        module = compile(tree, "", "exec", code.co_flags & _POSTPONED, dont_inherit=True)
    except SyntaxError:
        return []
    return list(nested_code(module))


def _as_loaded(function: FunctionType, lines: Lines) -> ast.Module:
    """The tree that Python was given. pytest rewrites the assertions in its test files."""
    tree = _parsed(lines)
    if "@pytest_ar" in names_in(function.__code__):
        from _pytest.assertion.rewrite import rewrite_asserts

        config = getattr(function.__globals__.get("__loader__"), "config", None)
        rewrite_asserts(tree, "".join(lines).encode(), None, config)
    return tree


def _inner(code: CodeType) -> list[CodeType]:
    return [const for const in code.co_consts if isinstance(const, CodeType)]


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """`code`, and that of the functions and comprehensions in it."""
    yield code
    for inner in _inner(code):
        yield from nested_code(inner)


def names_in(code: CodeType) -> list[str]:
    """The globals and attributes that some code mentions."""
    return [name for part in nested_code(code) for name in part.co_names]


def _fingerprint(code: object) -> object:
    """All that decides what code does, without where it stands."""
    if isinstance(code, tuple | frozenset):
        return type(code)(map(_fingerprint, code))
    if not isinstance(code, CodeType):
        return code if type(code) is int else (type(code), repr(code))
    return (
        (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount),
        (code.co_names, code.co_varnames, code.co_cellvars, code.co_freevars),
        (code.co_code, code.co_exceptiontable, code.co_flags & _BEHAVIOUR),
        _fingerprint(code.co_consts),
    )
