"""Random loop nests as Python source, and a comparison of their compiled and plain forms."""

import copy
import linecache
import math
import random

import numpy as np

import graphkit as gk
from graphkit.transformers import Simplify
from graphkit.transformers.vectorize.strategy import Vectorize

PARAMETERS = "a, b, m, w, keys, small, n, k, alpha"


def arguments(seed):
    """Small whole numbers, so that the order of a sum does not show."""
    r = np.random.default_rng(seed)
    size = int(r.integers(6, 9))
    a, b = r.integers(-3, 4, (2, size)).astype(float)
    m, w = r.integers(-3, 4, (2, size, size)).astype(float)
    if r.random() < 0.2:
        a[r.integers(size)] = np.nan
    keys, small = r.integers(-1, size - 1, size), r.integers(0, 60, size).astype(np.int8)
    n, k = int(r.choice([0, 1, 3, 4, 5, 5, 5, size])), int(r.integers(-1, 4))
    return a.copy(), b.copy(), m.copy(), w.copy(), keys, small, n, k, float(r.integers(0, 3))


class Writer:
    def __init__(self, seed):
        self.r = random.Random(seed)
        self.iterators, self.locals = [], []

    def pick(self, *choices):
        choice = self.r.choice(choices)
        return choice() if callable(choice) else choice

    def index(self):
        i, j = self.pick(*self.iterators, self.iterators[-1]), self.pick(*self.iterators)
        rare = (
            f"keys[{i}]",
            f"({i} + {j}) % 5",
            f"n - 1 - {i}",
            f"{i} - {j}",
            f"{i} + k",
            "-1",
            f"{i} // 2",
            "c % 5",
        )
        return self.pick(i, i, i, i, i, i, f"{i} + 1", f"{i} - 1", "k", "2", self.pick(*rare))

    def element(self, vectors="ab", matrices="mw"):
        if self.r.random() < 0.5:
            return f"{self.pick(*vectors)}[{self.index()}]"
        if self.iterators[1:] and self.r.random() < 0.6:
            i, j = (x + self.pick("", "", "", " - 1", " + 1") for x in self.iterators[-2:])
            return f"{self.pick(*matrices)}[{i}, {j}]"
        return f"{self.pick(*matrices)}[{self.index()}, {self.index()}]"

    def integer(self):
        i = self.pick(*self.iterators)
        return self.pick(
            i,
            "k",
            "1",
            "c",
            f"keys[{i}]",
            f"{i} * {i}",
            f"int(b[{i}])",
            f"7 // ({i} - k)",
            f"{i} % 3",
        )

    def value(self, depth=2):
        if not depth or self.r.random() < 0.3:
            carried = self.pick("s", "t", "alpha", "1.0", f"float({self.integer()})")
            return self.pick(self.element, self.element, self.element, carried, *self.locals)
        x, y = self.value(depth - 1), self.value(depth - 1)
        rare = (
            f"math.floor({x} / 2) * 1.0",
            f"(math.sqrt({x}) > 1) * 1.0",
            f"abs({x})",
            f"w[{self.index()}].sum()",
            f"np.dot(w[{self.index()}], b)",
            f"b[{self.index()}:][:2].sum()",
            f"b[{self.iterators[-1]}:{self.iterators[-1]} + 2].max()",
        )
        choice = f"({x} if {self.test()} else {y})" if depth > 1 else x
        return self.pick(
            f"({x} + {y})",
            f"({x} - {y})",
            f"{x} * {self.element('b', 'w')}",
            f"max({x}, {y})",
            f"min({x}, {y})",
            choice,
            self.pick(*rare),
        )

    def test(self):
        i, j = self.pick(*self.iterators), self.pick(*self.iterators, "k", "0", "4")
        simple = f"{self.element()} > {self.pick('0', '1', 's', self.element)}"
        return self.pick(
            simple,
            simple,
            f"{i} {self.pick('<', '>', '!=', '==')} {j}",
            "alpha > 0",
            f"{i} > 0 and {simple}",
        )

    def statement(self, depth):
        target, x, s = self.element("a", "m"), self.value(), self.pick("s", "t")
        kind = self.r.random()
        if kind < 0.25 and depth:
            return self.loop(depth - 1)
        if kind < 0.4 and depth:
            lines = [f"if {self.test()}:", *self.block(depth - 1)]
            return lines + (["else:", *self.block(depth - 1)] if self.r.random() < 0.4 else [])
        if kind < 0.5:
            self.locals.append(name := f"v{len(self.locals)}")
            return [f"{name} = {x}"]
        i, j = self.iterators[-2:][0], self.iterators[-1]
        rare = (
            [f"if {self.test()}:", f"    {self.pick('break', 'continue')}"],
            [f"x = {x}", f"if x {self.pick('<', '>', '>=')} {s}:", f"    {s} = x", f"    c = {i}"],
            [
                f"if {self.test()}:",
                f"    {target} = {x}",
                "else:",
                f"    {target} = {self.value()}",
            ],
            [f"small[{self.index()}] {self.pick('=', '+=')} {self.integer()} * 9"],
            [f"m[{self.index()}] {self.pick('=', '+=')} w[{self.index()}] * {x}"],
            [
                f"q = keys[{i}]",
                "while q > 0:",
                f"    q -= {self.pick('1', '2')}",
                f"    {self.pick(s, target)} += b[q]",
            ],
            [
                f"row = w[{self.index()}] * 2",
                f"row[{self.index()}] += {x}",
                f"{target} = row.sum()",
            ],
            [f"assert {self.test()} or k"],
            [f"c += {self.integer()}"],
            [
                f"u = b[{j}:{self.pick(f'{j} + 2', f'{j} + k', 'n')}]",
                "for e in u:",
                f"    {s} += e * u[len(u) - 1] + len(u)",
            ],
            [f"x = {x}", f"if x {self.pick('<', '>')} {target}:", f"    {target} = x"],
            ["for z in range(len(a)):", f"    a[z] = w[z, {i}] + {self.pick('1', x)}"],
            [f"m[{i}, {j}] = max(m[{i} - 1, {j}{self.pick('', ' + 1')}], m[{i}, {j} - 1]) + {x}"],
            [f"a[{i}] = a[{i} - 1] + {self.element('b', 'w')}"],
            [f"{s} = {x}"],
        )
        common = f"{target} = {x}", f"{target} {self.pick('+=', '-=')} {x}", f"{s} += {x}"
        extremes = f"{s} = max({s}, {x})", f"{target} = min({target}, {x})", "c += 1"
        return self.pick(
            *([line] for line in (*common, *common, self.pick(*extremes))), *self.r.sample(rare, 3)
        )

    def block(self, depth):
        visible = len(self.locals)
        lines = [line for _ in range(self.pick(1, 1, 2, 3)) for line in self.statement(depth)]
        del self.locals[visible:]
        return [f"    {line}" for line in lines]

    def loop(self, depth):
        ranges = ["n", "n", "1, n", "1, 6", "6", "3", "n - 1, -1, -1", "0, n, 2", "k, n", "0, n, k"]
        for i in self.iterators[-1:]:
            ranges += (
                i,
                f"{i} + 1, n",
                f"{i}, -1, -1",
                f"keys[{i}]",
                f"min({i} + 2, n)",
                f"{i} - 1, {i} + 1",
                f"{i}, {i} + k",
            )
        header = f"for {'ijpr'[len(self.iterators)]} in range({self.pick(*ranges)}):"
        self.iterators.append("ijpr"[len(self.iterators)])
        perfect = depth and self.r.random() < 0.3
        body = [f"    {line}" for line in self.loop(depth - 1)] if perfect else self.block(depth)
        self.iterators.pop()
        return [header, *body]


def source(seed):
    writer = Writer(seed)
    lines = ["s, t, c = 0.0, b[0], 0", *writer.loop(writer.pick(0, 1, 2, 2)), "return s, t, c"]
    return f"def nest({PARAMETERS}):\n" + "".join(f"    {line}\n" for line in lines)


def define(text):
    name, scope = f"<nest {hash(text)}>", {"np": np, "math": math}
    linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
    exec(compile(text, name, "exec"), scope)
    return scope["nest"]


def outcome(function, args):
    args = copy.deepcopy(args)
    try:
        with np.errstate(all="ignore"):
            result = function(*args)
    except (ArithmeticError, IndexError, ValueError, AssertionError) as error:
        return type(error)
    return [*(result if isinstance(result, tuple) else () if result is None else (result,)), *args]


def vectorized(function, args, *, dynamic=False, exact=False, strip_size=None):
    """The function after `Vectorize`, which is told to ignore its cost model, and the remarks."""
    examples = [
        gk.Array(x.dtype, (None,) * x.ndim) if dynamic and isinstance(x, np.ndarray) else x
        for x in args
    ]
    vectorize = Vectorize(exact, always=True, strip_size=strip_size)
    program = vectorize.run(Simplify().run(gk.stage(function, *examples)))
    gk.verify(program)
    return program, [remark.message for remark in vectorize.remarks]


def assert_same(function, compiled, args, rtol=0.0, any_error=False):
    expected, actual = outcome(function, args), outcome(compiled, args)
    if isinstance(expected, type) or isinstance(actual, type):
        both = isinstance(expected, type) and isinstance(actual, type)
        assert actual is expected or (any_error and both), f"{actual}, not {expected}"
        return
    for x, y in zip(actual, expected, strict=True):
        if isinstance(y, np.ndarray):
            assert (x.dtype, x.shape) == (y.dtype, y.shape)
        np.testing.assert_allclose(x, y, rtol=rtol, atol=rtol)
