"""Comparing staged and compiled functions with the plain ones, on arguments chosen by name."""

import inspect
import itertools
import linecache
from collections import namedtuple
from dataclasses import dataclass

import numpy as np

import graphkit as gk
from graphkit.passes.check.compare import difference, observe

Point = namedtuple("Point", "u v")


@dataclass(eq=False)
class Settings:
    rate: float
    steps: int
    weights: np.ndarray
    name: str = "plain"


def _spd(r, n):
    root = r.normal(size=(n, n))
    return root @ root.T + n * np.eye(n)


# What a parameter of each name gets, from a random generator and a size.
ARGUMENTS = {
    "x": lambda r, n: r.normal(size=n),
    "y": lambda r, n: r.normal(size=n),
    "p": lambda r, n: r.uniform(0.1, 0.9, n),
    "h": lambda r, n: r.normal(size=n).astype(np.float32),
    "z": lambda r, n: r.normal(size=n) + 1j * r.normal(size=n),
    "k": lambda r, n: r.integers(0, n, n),
    "u": lambda r, n: r.integers(0, 256, n, np.uint8),
    "mask": lambda r, n: np.arange(n) % 3 == 1,
    "v3": lambda r, n: r.normal(size=3),
    "A": lambda r, n: r.normal(size=(n, n)),
    "S": _spd,
    "M": lambda r, n: r.normal(size=(n, n + 2)),
    "T": lambda r, n: r.normal(size=(2, n, 3)),
    "a": lambda r, n: n / 8,
    "b": lambda r, n: 0.25 - n / 4,
    "n": lambda r, n: n - 3,
    "m": lambda r, n: n + 2,
    "flag": lambda r, n: n > 6,
    "rng": lambda r, n: r,
    "point": lambda r, n: Point(r.normal(size=n), n / 2),
    "settings": lambda r, n: Settings(1 / n, n, r.normal(size=n)),
    "layers": lambda r, n: [r.normal(size=(n, n)) for _ in range(3)],
    "named": lambda r, n: {"w": r.normal(size=n), "bias": n / 4},
}
_files = itertools.count()


def arguments_for(function, size):
    r = np.random.default_rng(size)
    return [ARGUMENTS[name](r, size) for name in inspect.signature(function).parameters]


def assert_same(function, compiled, args):
    expected, actual = observe(function, args), observe(compiled, args)
    if isinstance(actual.error, gk.GraphkitError) and not isinstance(actual.error, ValueError):
        raise actual.error
    problem = difference(expected, actual)
    assert problem is None, problem
    return expected


def interpreted(function):
    """The staged program takes only the arrays and numbers among the arguments."""

    def run(*args):
        program = gk.stage(function, *args)
        given = [x for x in gk.ir.trees.leaves(args) if not isinstance(x, Settings)]
        return gk.interpret(program, *given)

    return run


def check(function, raises=None):
    """The interpreter, then one `jit` function with static sizes and with dynamic ones."""
    compiled = gk.jit(function)
    runs = [(compiled, 6), (compiled, 9)] + [(interpreted(function), 6)] * (raises is None)
    for form, size in runs:
        error = assert_same(function, form, arguments_for(function, size)).error
        assert isinstance(error, raises or type(None)), repr(error)


def define(source, namespace):
    """Run source as a notebook would, and return the function `f` that it defines."""
    file = f"<cell {next(_files)}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    scope = dict(namespace)
    exec(compile(source, file, "exec", dont_inherit=True), scope)
    return scope["f"]


def one_liner(line, namespace):
    """A function of the arguments that `line` names. `;;` separates lines; the last is returned."""
    *statements, result = (part.removeprefix(" ") for part in line.split(" ;;"))
    body = "".join(f"    {part}\n" for part in [*statements, f"return {result}"])
    code = define(f"def f():\n{body}", namespace).__code__
    used = {*code.co_varnames, *code.co_cellvars, *_names(code)}
    return define(f"def f({', '.join(x for x in ARGUMENTS if x in used)}):\n{body}", namespace)


def _names(code):
    yield from code.co_names
    for const in filter(inspect.iscode, code.co_consts):
        yield from _names(const)


def rows(table):
    return [line.strip() for line in table.strip().splitlines() if line.strip()]


def functions_of(module_globals):
    """The public functions that a module of programs defines."""
    return [
        value
        for name, value in module_globals.items()
        if inspect.isfunction(value)
        and value.__globals__ is module_globals
        and not name.startswith(("_", "test_"))
    ]
