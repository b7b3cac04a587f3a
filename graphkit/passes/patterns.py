"""Patterns and rules, written as Python expressions.

A pattern's function is called once, on terms: symbols with no type, whose operators build a tree of
ops and emit nothing. Matching walks that tree and the IR side by side, and backtracks over the two
orders of each commutative op. It sees through symbols by `definition`, so never across a write.
"""

from __future__ import annotations

import inspect
import linecache
import math
import operator
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NoReturn

import numpy as np

from graphkit.ir import Op, PassError, Program, Sym, constant
from graphkit.ir.builder import Builder
from graphkit.ir.hints import signature_of
from graphkit.ir.op import INPUT
from graphkit.ir.trees import exact_key, leaves
from graphkit.ops import ApplyUfunc, Const, MatMul
from graphkit.ops.elementwise import UFUNC_OPS
from graphkit.passes.traversal import Traversal
from graphkit.passes.uses import Uses


class _Term(Sym):
    """A variable, if it has a name, or else an op on other terms."""

    __slots__ = ()

    def __init__(self, op: Op, name: str = "") -> None:
        self.op, self.name = op, name

    def __getattr__(self, name: str) -> NoReturn:
        raise (AttributeError(name) if name.startswith("__") else _untyped())

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Sym:
        if method != "__call__" or kwargs:
            raise _untyped()
        kind: Any = MatMul if ufunc.__name__ == "matmul" else UFUNC_OPS.get(ufunc)
        return _Term(ApplyUfunc(ufunc, args) if kind is None else kind(*args))

    def __matmul__(self, other: Any) -> Sym:
        return _Term(MatMul(self, other))

    def __reduce__(self) -> tuple[Any, ...]:
        return _Term, (self.op, self.name)

    def __repr__(self) -> str:
        return self.name or repr(self.op)


def _untyped() -> PassError:
    return PassError(
        "a pattern's variables have no type or shape, which this expression needs; "
        "write the op itself, with variables for its parameters, as in ops.Sum(x, axes)"
    )


def _add_operators(kind: Any) -> None:
    name = kind.operator.__name__.strip("_")
    setattr(_Term, f"__{name}__", lambda *operands: _Term(kind(*operands)))
    if hasattr(Sym, f"__r{name}__"):
        setattr(_Term, f"__r{name}__", lambda right, left: _Term(kind(left, right)))


for _kind in UFUNC_OPS.values():
    if _kind.operator is not None:
        _add_operators(_kind)


class Match(dict[str, Any]):
    """What each variable stands for, by name."""

    root: Sym
    """The statement that the whole pattern matched."""
    inner: tuple[Sym, ...]
    """The other statements that its ops matched."""

    def __missing__(self, name: str) -> Sym:
        if name != "root":
            raise KeyError(f"the pattern has no variable {name!r}")
        return self.root


class Pattern:
    """An expression to look for, such as `Pattern(lambda a, b, c: a * b + c)`.

    A number matches any constant of that value. A variable matches any operand or parameter, and
    the same one each time that it appears. Those named in `constants` match only constants, and
    stand for their numbers. `when` is a further condition: a function of any of the variables, by
    name, and of `root`. With `single_use`, the inner ops may have no users outside the match.
    """

    def __init__(
        self,
        expression: Callable[..., Any],
        *,
        when: Callable[..., Any] | None = None,
        constants: Iterable[str] = (),
        single_use: bool = False,
    ) -> None:
        self.variables = _required(expression)
        with Builder() as builder:
            builder.sketch = _Term
            tree = _op_of(expression(*(_Term(INPUT, name) for name in self.variables)))
        if tree is None or "root" in self.variables:
            raise PassError("a pattern must be an op on its variables, and none may be named root")
        self.op: Op = tree
        self._used = _variables_in(tree)
        self.constants = frozenset([constants] if isinstance(constants, str) else constants)
        self._require_variables(self.constants, "constants")
        self.single_use = single_use
        self._when = None if when is None else self.bind(when)

    def _require_variables(self, names: Iterable[str], where: str) -> None:
        if unknown := sorted(set(names) - {"root", *self._used}):
            raise PassError(f"{where} names {unknown[0]}, but {self} does not use {unknown[0]}")

    def bind(self, function: Callable[..., Any]) -> Callable[[Match], Any]:
        """A function of some variables, by name, and of `root`, as a function of a match."""
        names = _required(function)
        self._require_variables(names, getattr(function, "__name__", "a function"))
        if not names:
            return lambda match: function()
        pick = operator.itemgetter(*names)
        if len(names) == 1:
            return lambda match: function(pick(match))
        return lambda match: function(*pick(match))

    def find(self, program: Program) -> Iterator[Match]:
        """A match for each statement that has one, in order, at any depth."""
        yield from _Finder(self).run(program)

    def match(
        self, sym: Sym, op: Op | None = None, uses: Mapping[Sym, int] | None = None
    ) -> Match | None:
        """The first match at `sym`, from inside `visit`, or with its new `op`, from `transform`.

        A `single_use` pattern needs `uses`: how many times each symbol is used.
        """
        op = sym.op if op is None else op
        if not isinstance(op, type(self.op)):
            return None
        if self.single_use and uses is None:
            raise PassError("a single_use pattern needs `uses`; or call find, or use a Rewriter")
        # Each try holds the pairs still to be compared, the variables so far, and the ops seen.
        tries: list[Any] = [(goals, {}, []) for goals in _pair_fields(self.op, op)[::-1]]
        while tries:
            goals, bound, inner = tries.pop()
            if self._solve(goals, bound, inner, tries):
                found = Match(bound)
                found.root, found.inner = sym, tuple(dict.fromkeys(inner)) if inner else ()
                if self.single_use and uses is not None and not _is_private(op, found.inner, uses):
                    continue
                if self._when is None or self._when(found):
                    return found
        return None

    def _solve(
        self, goals: list[Any], bound: dict[str, Any], inner: list[Sym], tries: list[Any]
    ) -> bool:
        while goals:
            wanted, value = goals.pop()
            if type(wanted) is _Term and wanted.name:
                if wanted.name in self.constants and (value := constant(value)) is None:
                    return False
                known = bound.setdefault(wanted.name, value)
                if known is not value and _identity(known) != _identity(value):
                    return False
            elif type(wanted) in (int, float, bool):
                if not _is_literal(wanted, value):
                    return False
            elif (tree := _op_of(wanted)) is not None:
                op = value.definition if isinstance(value, Sym) else None
                if not isinstance(op, type(tree)):
                    return False
                inner.append(value)
                first, *others = _pair_fields(tree, op)
                tries += [(goals + other, dict(bound), inner[:]) for other in others]
                goals += first
            elif (parts := _parts(wanted)) is not None:
                given = _parts(value)
                if given is None or given.keys() != parts.keys():
                    return False
                goals += zip(parts.values(), map(given.get, parts))
            elif not _is_literal(wanted, value):
                return False
        return True

    def __repr__(self) -> str:
        return f"Pattern({self.op})"


def _required(function: Callable[..., Any]) -> tuple[str, ...]:
    """The names of the parameters that have no default."""
    if inspect.isfunction(function):  # Much faster than `signature`, on the way to a first call.
        code = function.__code__
        return code.co_varnames[: code.co_argcount - len(function.__defaults__ or ())]
    parameters = signature_of(function).parameters.values()
    return tuple(p.name for p in parameters if p.default is p.empty)


def _op_of(term: Any) -> Op | None:
    if type(term) is _Term:
        return None if term.name else term.op
    return term if isinstance(term, Op) else None


def _variables_in(op: Op) -> set[str]:
    names: set[str] = set()
    for leaf in leaves([getattr(op, field.name) for field in op.fields]):
        if (inner := _op_of(leaf)) is not None:
            names |= _variables_in(inner)
        elif type(leaf) is _Term:
            names.add(leaf.name)
    return names


def _pair_fields(wanted: Op, op: Op) -> list[list[tuple[Any, Any]]]:
    """The pairs that must match, for each order of the operands."""
    pairs = [(getattr(wanted, field.name), getattr(op, field.name)) for field in wanted.fields]
    if not op.commutative or op.inputs[0] is op.inputs[1]:
        return [pairs]
    a, b = op.inputs
    return [pairs, [(term, b if x is a else a if x is b else x) for term, x in pairs]]


def _parts(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, slice):
        return {"start": value.start, "stop": value.stop, "step": value.step}
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    return value if isinstance(value, dict) else None


def _identity(value: Any) -> Any:
    """Equal for the same symbol, for constants of the same bits, and for equal parameters."""
    number = constant(value)
    return exact_key(value if number is None else number)


def _is_literal(wanted: Any, value: Any) -> bool:
    """Numbers are compared by value, but a boolean is not a number, and -0.0 is not 0."""
    a, b = constant(wanted), constant(value)
    if a is None or b is None:
        return not isinstance(value, Sym) and bool(exact_key(wanted) == exact_key(value))
    if isinstance(b, np.generic):
        b = b.item()
    if a != b:
        return bool(a != a and b != b)
    if isinstance(a, bool | np.bool_) != isinstance(b, bool):
        return False
    return bool(a) or math.copysign(1, a.real) == math.copysign(1, b.real)


def _is_private(root: Op, inner: tuple[Sym, ...], uses: Mapping[Sym, int]) -> bool:
    inside = Counter(x for op in (root, *(sym.op for sym in inner)) for x in op.inputs)
    return all(uses.get(sym) == inside[sym] for sym in inner)


class _Finder(Traversal):
    def __init__(self, pattern: Pattern) -> None:
        self.pattern = pattern
        self.matches: list[Match] = []

    def visit(self, sym: Sym, op: Op) -> None:
        uses = self.analysis(Uses).counts if self.pattern.single_use else None
        if (match := self.pattern.match(sym, op, uses)) is not None:
            self.matches.append(match)

    def postprocess(self, program: Program) -> list[Match]:
        return self.matches


class Rule:
    """A pattern, and what to emit in place of a match. Make one with `rule`."""

    def __init__(self, pattern: Pattern, replacement: Callable[..., Any], name: str) -> None:
        self.pattern, self.name = pattern, name
        self.replace = pattern.bind(replacement)

    def __repr__(self) -> str:
        return f"<Rule {self.name}>"


def rule(
    pattern: Pattern | Callable[..., Any],
    replacement: Callable[..., Any],
    *,
    name: str = "",
    **options: Any,
) -> Rule:
    """A rewrite, such as `rule(lambda x: -(-x), lambda x: x)`. `options` are those of `Pattern`.

    `replacement` takes any of the variables, by name, and `root`. It may return None to decline.
    Without a `name`, the rule goes by the variable that it is assigned to, or by its pattern.
    """
    if not isinstance(pattern, Pattern):
        pattern = Pattern(pattern, **options)
    elif options:
        raise TypeError(f"give {', '.join(options)} to the Pattern, not to the rule")
    return Rule(pattern, replacement, name or _assigned_name() or repr(pattern.op))


def _assigned_name() -> str:
    caller = sys._getframe(2)
    line = linecache.getline(caller.f_code.co_filename, caller.f_lineno)
    assignment = re.match(r"\s*(\w+)\s*=\s*(\w+\.)*rule\(", line)
    return assignment[1] if assignment else ""


class RuleSet:
    """Rules in order, indexed by what an op shows at a glance, so that few are tried in vain."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self.rules = tuple(rules)
        for item in self.rules:
            if not isinstance(item, Rule):
                raise TypeError(f"expected a rule from gk.rule, not {item!r}")
        self._literals = {
            constant(x) for r in self.rules for x in r.pattern.op.inputs if type(x) is not _Term
        }
        self._index: dict[tuple[Any, ...], list[Rule]] = {}

    def candidates(self, op: Op) -> list[Rule]:
        """The rules that are worth trying on `op`."""
        inputs = op.inputs
        glance: list[Any] = [type(op), len(inputs) == 2 and inputs[0] is not inputs[1]]
        for sym in inputs:
            made = sym.op
            is_literal = type(made) is Const and made.value in self._literals
            glance.append(made.value if is_literal else type(made))  # type: ignore[attr-defined]
        found = self._index.get(key := tuple(glance))
        if found is None:
            found = self._index[key] = [r for r in self.rules if _could_match(r.pattern.op, op)]
        return found


def _could_match(wanted: Op, op: Op) -> bool:
    """A quick test that asks nothing but what the index of a `RuleSet` holds."""
    if not isinstance(op, type(wanted)):
        return False
    if len(wanted.inputs) != len(op.inputs) or any(f.kind != "operand" for f in wanted.fields):
        return True
    constants = {constant(sym) for sym in op.inputs} - {None}
    match wanted.inputs, op.inputs:
        case (_Term() as x, y), (a, b) if x is y and x.name and a is not b and not constants:
            return False
    for term in wanted.inputs:
        if (tree := _op_of(term)) is not None:
            if not any(isinstance(sym.op, type(tree)) for sym in op.inputs):
                return False
        elif isinstance(term, int | float) and term == term and term not in constants:
            return False
    return True
