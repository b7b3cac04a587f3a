"""Evaluating Python's expressions, to a known value or to a symbol."""

from __future__ import annotations

import ast
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphkit.frontend import intrinsics, operators, prelude, sets, strings
from graphkit.frontend.activation import Activation, handles, python
from graphkit.frontend.attributes import get_attribute
from graphkit.frontend.branches import branch, negation
from graphkit.frontend.call_sites import call, define
from graphkit.frontend.comprehensions import as_listed
from graphkit.frontend.decisions import remedied_by, sites_of, with_sites
from graphkit.frontend.dynamic import characters, mappings  # noqa: F401  It registers methods.
from graphkit.frontend.dynamic.packing import family_here, made
from graphkit.frontend.dynamic.sequences import extend, listed
from graphkit.frontend.items import get_item
from graphkit.frontend.iteration import Filtered, Nested, Steps, items_of, steps_of
from graphkit.frontend.specialising import NeedsValueError
from graphkit.frontend.splitting import narrowed
from graphkit.frontend.stage_statements import assign, condition
from graphkit.frontend.standins import is_plain
from graphkit.frontend.variables import assigned
from graphkit.ir import Sym, as_sym, bool_, pybool

# Given a list comprehension first, these act on the array of its items, which a loop can fill.
_ARRAY_TAKERS = (np.array, np.asarray, np.sum, np.mean, np.max, np.min, np.argmax, np.argmin)
_FEW_ITEMS = 16

handles(ast.Constant)(lambda frame, node: node.value)
handles(ast.Name)(lambda frame, node: narrowed(frame.lookup(node.id)))
handles(ast.Tuple)(lambda frame, node: tuple(_spread(frame, node.elts)))
handles(ast.Lambda)(define)


def _spread(frame: Activation, nodes: Sequence[ast.expr]) -> list[Any]:
    values = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            values += _starred(frame.stage(node.value))
        else:
            values.append(frame.stage(node))
    return values


def _starred(iterable: Any) -> list[Any]:
    try:
        return items_of(iterable)
    except NeedsValueError as error:
        refusal = NeedsValueError(
            "`*` cannot spread a number of items that depends on the data",
            "Pass them as one list. For zip(*rows), take each column as [row[0] for row in rows].",
        )
        raise with_sites(refusal, sites_of(error)) from None


@handles(ast.List)
def _list(frame: Activation, node: ast.List) -> Any:
    decided = frame.context.decisions
    if not any(isinstance(item, ast.Starred) for item in node.elts):
        return frame.context.own(_spread(frame, node.elts))
    if not decided.is_late():
        with remedied_by([decided.site()]):
            return frame.context.own(_spread(frame, node.elts))
    found = made(family_here(list), [])
    for item in node.elts:
        extend(
            frame,
            found,
            frame.stage(item.value) if isinstance(item, ast.Starred) else [frame.stage(item)],
        )
    return found


def _known_keys(frame: Activation, keys: list[Any]) -> list[Any]:
    with remedied_by([frame.context.decisions.site()]):
        try:
            return frame.known(keys)  # type: ignore[no-any-return]
        except NeedsValueError:
            problem = "a key must be known when compiling"
            raise NeedsValueError(problem, "Use an array as the table.") from None


@handles(ast.Set)
def _set(frame: Activation, node: ast.Set) -> Any:
    items = _spread(frame, node.elts)
    if not frame.context.decisions.is_late():
        return frame.context.own(sets.displayed(frame, node, _known_keys(frame, items)))
    return made(
        family_here(set),
        [*sets.displayed(frame, node, items)] if is_plain(items) and len(items) > 2 else items,
    )


@handles(ast.Dict)
def _dict(frame: Activation, node: ast.Dict) -> Any:
    if all(node.keys) and frame.context.decisions.is_late():
        parts = [frame.stage(part) for pair in zip(node.keys, node.values) for part in pair]  # type: ignore[arg-type]
        return made(family_here(dict), parts)
    result = frame.context.own({})
    for key, value in zip(node.keys, node.values):
        more = frame.stage(value) if key is None else [(frame.stage(key), frame.stage(value))]
        if isinstance(result, dict) and key is not None:
            more = {_known_keys(frame, [more[0][0]])[0]: more[0][1]}
        result = operators.binary(frame, "or", result, more, in_place=True)
    return result


@handles(ast.NamedExpr)
def _walrus(frame: Activation, node: ast.NamedExpr) -> Any:
    assign(frame, node.target, value := frame.stage(node.value))
    return value


@handles(ast.BinOp)
def _binary(frame: Activation, node: ast.expr) -> Any:
    chain = []
    while isinstance(node, ast.BinOp):  # A long sum leans to the left.
        chain.append(node)
        node = node.left
    value = frame.stage(node)
    for step in reversed(chain):
        value = operators.binary(
            frame, operators.NAMES[type(step.op)], value, frame.stage(step.right)
        )
    return value


@handles(ast.UnaryOp)
def _unary(frame: Activation, node: ast.UnaryOp) -> Any:
    if isinstance(node.op, ast.Not):
        return negation(condition(frame, node.operand))
    return operators.unary(frame, operators.NAMES[type(node.op)], frame.stage(node.operand))


@handles(ast.BoolOp)
def _short_circuit(frame: Activation, node: ast.BoolOp) -> Any:
    def step(value: Any, operand: ast.expr) -> Any:
        if isinstance(node.op, ast.And):
            return branch(frame, value, lambda: frame.stage(operand), lambda: value)
        return branch(frame, value, lambda: value, lambda: frame.stage(operand))

    return functools.reduce(step, node.values[1:], frame.stage(node.values[0]))


@handles(ast.IfExp)
def _conditional(frame: Activation, node: ast.IfExp) -> Any:
    test = condition(frame, node.test)
    return branch(frame, test, lambda: frame.stage(node.body), lambda: frame.stage(node.orelse))


@handles(ast.Compare)
def _compare(frame: Activation, node: ast.Compare) -> Any:
    def compare_from(left: Any, position: int) -> Any:
        right = frame.stage(node.comparators[position])
        result = operators.compare(frame, node.ops[position], left, right)
        if position + 1 == len(node.ops):
            return result
        is_flag = isinstance(result, Sym) and result.type in (pybool, bool_)
        failed = as_sym(result.type.python(False)) if is_flag else result
        return branch(frame, result, lambda: compare_from(right, position + 1), lambda: failed)

    return compare_from(frame.stage(node.left), 0)


@handles(ast.Attribute)
def _attribute(frame: Activation, node: ast.Attribute) -> Any:
    owner, name = frame.stage(node.value), frame.mangled(node.attr)
    if isinstance(owner, intrinsics.Super):
        return owner.attribute(frame, name)
    return get_attribute(frame, owner, name)


@handles(ast.Subscript)
def _subscript(frame: Activation, node: ast.Subscript) -> Any:
    return get_item(frame, frame.stage(node.value), frame.stage(node.slice))


@handles(ast.Slice)
def _slice(frame: Activation, node: ast.Slice) -> slice:
    return slice(*(part and frame.stage(part) for part in (node.lower, node.upper, node.step)))


@handles(ast.Call)
def _call(frame: Activation, node: ast.Call) -> Any:
    function = frame.stage(node.func)
    if node.args and isinstance(node.args[0], ast.ListComp):
        args = [_list_for(frame, function, node.args[0]), *_spread(frame, node.args[1:])]
    else:
        args = _spread(frame, node.args)
    kwargs: dict[str, Any] = {}
    for keyword in node.keywords:
        value = frame.stage(keyword.value)
        more = {keyword.arg: value} if keyword.arg else python(dict, value)
        kwargs = python(lambda a, b: dict(**a, **b), kwargs, more)
    return call(frame, function, tuple(args), kwargs)


def _list_for(frame: Activation, function: Any, node: ast.ListComp) -> Any:
    """A comprehension as the first argument of a call, as a loop if the function cannot tell."""
    steps = _comprehension(frame, node.generators, lambda scope: scope.stage(node.elt))
    if any(function is builtin for builtin in (sum, min, max)):
        return as_listed(frame, steps)
    is_late = frame.context.decisions.is_late()
    if (
        steps.flat
        and not steps.unrolled
        and not is_late
        and any(function is taker for taker in _ARRAY_TAKERS)
    ):
        count = steps.count()
        # An empty list has another dtype and rank, so this may specialise the program.
        with remedied_by([frame.context.decisions.site()]):
            is_long = bool(count > (_FEW_ITEMS if isinstance(count, int) else 0))
        if is_long:
            steps = as_listed(frame, steps)
            return intrinsics.in_python(prelude.stacked, frame, count, steps.at(0), steps.rest())
    return listed(frame, steps)


@handles(ast.JoinedStr)
def _f_string(frame: Activation, node: ast.JoinedStr) -> Any:
    return strings.joined([frame.stage(part) for part in node.values])


@handles(ast.FormattedValue)
def _field(frame: Activation, node: ast.FormattedValue) -> Any:
    value, conversion = frame.stage(node.value), chr(node.conversion) if node.conversion > 0 else ""
    spec = frame.stage(node.format_spec) if node.format_spec else ""
    return strings.formatted(frame, value, conversion, spec)


def _comprehension(
    frame: Activation, clauses: Sequence[ast.comprehension], element: Callable[[Activation], Any]
) -> Steps:
    """The items of a comprehension, each made when it is asked for."""
    clause, rest = clauses[0], clauses[1:]
    steps = steps_of(frame.stage(clause.iter))
    scope = dataclasses.replace(
        frame, names=assigned([clause.target]), parent=frame, shared=frozenset()
    )

    def unfold(item: Any) -> Any:
        frame.context.count()
        scope.variables = {}
        scope.begin()
        assign(scope, clause.target, item)
        return filtered(clause.ifs)

    def filtered(tests: Sequence[ast.expr]) -> Any:
        if tests:
            return Filtered(condition(scope, tests[0]), lambda: filtered(tests[1:]))
        return Nested(_comprehension(scope, rest, element)) if rest else element(scope)

    return steps.mapped(unfold, flat=not rest and not clause.ifs)


@handles(ast.GeneratorExp, ast.ListComp)
def _generator(frame: Activation, node: ast.GeneratorExp | ast.ListComp) -> Any:
    steps = _comprehension(frame, node.generators, lambda scope: scope.stage(node.elt))
    return steps if isinstance(node, ast.GeneratorExp) else listed(frame, steps)


@handles(ast.SetComp)
def _set_comprehension(frame: Activation, node: ast.SetComp) -> Any:
    steps = _comprehension(frame, node.generators, lambda scope: scope.stage(node.elt))
    return mappings.new_set(frame, steps)


@handles(ast.DictComp)
def _dict_comprehension(frame: Activation, node: ast.DictComp) -> Any:
    steps = _comprehension(
        frame, node.generators, lambda scope: (scope.stage(node.key), scope.stage(node.value))
    )
    return mappings.new_dict(frame, dict, steps)
