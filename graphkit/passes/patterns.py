"""Patterns and rules, written as Python expressions."""

from __future__ import annotations

import inspect
import linecache
import operator
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from graphkit.ir import Op, PassError, Program, Sym, constant
from graphkit.ir.hints import signature_of
from graphkit.ir.op import is_standard
from graphkit.ops import Const
from graphkit.passes.matching import Match, Matcher
from graphkit.passes.several_roots import RootFinder
from graphkit.passes.terms import Term, has_standard_op, op_of, sketch, variables_in
from graphkit.passes.traversal import Traversal
from graphkit.passes.uses import Uses


class Pattern:
    """An expression to look for, such as `Pattern(lambda a, b, c: a * b + c)`, or a tuple of them.

    A number matches any constant of that value. A variable matches any operand or parameter, and
    the same one each time that it appears. `types` is a constraint on the type of every variable,
    or a dict of them by name. Those named in `constants` match only constants, and stand for their
    values; it too may be a dict, which is how to ask for an array where a number would do. `when`
    is a further condition: a function of any of the variables, by name, and of `root` or `roots`.
    With `single_use`, the inner ops may have no users outside the match.
    """

    def __init__(
        self,
        expression: Callable[..., Any],
        *,
        when: Callable[..., Any] | None = None,
        constants: Iterable[str] | Mapping[str, Any] = (),
        single_use: bool = False,
        types: Any = None,
    ) -> None:
        self.variables = _required(expression)
        made = sketch(expression, self.variables)
        terms = tuple(made) if isinstance(made, tuple | list) and made else (made,)
        trees = [tree for tree in map(op_of, terms) if tree is not None]
        if len(trees) < len(terms) or "root" in self.variables:
            raise PassError("a pattern must be an op on its variables, and none may be named root")
        self.op: Op = trees[0]
        self._used = set().union(*map(variables_in, terms))
        if not isinstance(constants, Mapping):
            constants = dict.fromkeys([constants] if isinstance(constants, str) else constants)
        if not isinstance(types, Mapping):
            types = dict.fromkeys(self._used, types)
        self.constants, self.single_use = frozenset(constants), single_use
        self._text = ", ".join(map(repr, terms))
        self._require_variables(constants, "constants")
        self._require_variables(types, "types")
        required = {name: x for name, x in (*types.items(), *constants.items()) if x is not None}
        guard = None if when is None else self.bind(when)
        self.matcher = Matcher(terms, constants, required, single_use, guard)

    def _require_variables(self, names: Iterable[str], where: str) -> None:
        if unknown := sorted(set(names) - {"root", "roots", *self._used}):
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
        """A match for each statement that has one, in order, at any depth.

        The roots of one match are in one block, and no statement is a root of two.
        """
        if len(self.matcher.terms) == 1:
            yield from _Finder(self).run(program)
        else:
            yield from RootFinder(self.matcher, {}).run(program)

    def match(
        self, sym: Sym, op: Op | None = None, uses: Mapping[Sym, int] | None = None
    ) -> Match | None:
        """The first match at `sym`, from inside `visit`, or with its new `op`, from `transform`.

        A `single_use` pattern needs `uses`: how many times each symbol is used.
        """
        matcher, op = self.matcher, sym.op if op is None else op
        if len(matcher.terms) > 1:
            raise PassError("a pattern with several roots needs `find`, or a Rewriter")
        for bound, inner in matcher.solutions(matcher.terms[0], op):
            if (found := matcher.accepted(bound, (sym,), inner, (op,), uses)) is not None:
                return found
        return None

    def __repr__(self) -> str:
        return f"Pattern({self._text})"


def _required(function: Callable[..., Any]) -> tuple[str, ...]:
    """The names of the parameters that have no default."""
    if inspect.isfunction(function):  # Much faster than `signature`, on the way to a first call.
        code = function.__code__
        return code.co_varnames[: code.co_argcount - len(function.__defaults__ or ())]
    parameters = signature_of(function).parameters.values()
    return tuple(p.name for p in parameters if p.default is p.empty)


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

    `replacement` takes any of the variables, by name, and `root`. It may return None to decline,
    and for a pattern with several roots it returns a value for each.
    Without a `name`, the rule goes by the variable that it is assigned to, or by its pattern.
    """
    if not isinstance(pattern, Pattern):
        pattern = Pattern(pattern, **options)
    elif options:
        raise TypeError(f"give {', '.join(options)} to the Pattern, not to the rule")
    return Rule(pattern, replacement, name or _assigned_name() or pattern._text)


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
        self.several = [r for r in self.rules if len(r.pattern.matcher.terms) > 1]
        """The rules with several roots, which are never `candidates`."""
        self._single = [r for r in self.rules if r not in self.several]
        operands = (x for r in self._single for x in r.pattern.op.inputs)
        self._literals = {constant(x) for x in operands if type(x) is not Term}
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
            found = self._index[key] = [r for r in self._single if _is_worth_trying(r.pattern, op)]
        return found


def _is_worth_trying(pattern: Pattern, op: Op) -> bool:
    """On users' ops, an operator or a method in the pattern may have other readings."""
    is_plain = all(map(is_standard, (op, *(sym.op for sym in op.inputs))))
    return not is_plain or not has_standard_op(pattern.op) or _could_match(pattern.op, op)


def _could_match(wanted: Op, op: Op) -> bool:
    """A quick test that asks nothing but what the index of a `RuleSet` holds."""
    if not isinstance(op, type(wanted)):
        return False
    if len(wanted.inputs) != len(op.inputs) or any(f.kind != "operand" for f in wanted.fields):
        return True
    constants = {constant(sym) for sym in op.inputs} - {None}
    match wanted.inputs, op.inputs:
        case (Term() as x, y), (a, b) if x is y and x.name and a is not b and not constants:
            return False
    for term in wanted.inputs:
        if (tree := op_of(term)) is not None:
            if not any(isinstance(sym.op, type(tree)) for sym in op.inputs):
                return False
        elif isinstance(term, int | float) and term == term and term not in constants:
            return False
    return True
