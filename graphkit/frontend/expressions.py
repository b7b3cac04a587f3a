"""Evaluating Python's expressions, to a known value or to a symbol."""

from __future__ import annotations

import ast
import dataclasses
import operator
from collections.abc import Callable, Sequence
from typing import Any

from graphkit import ops
from graphkit.frontend import operators
from graphkit.frontend.branches import branch, negation
from graphkit.frontend.calls import call, define
from graphkit.frontend.frame import Frame, handles, python
from graphkit.frontend.iteration import Filtered, Nested, Steps, items_of, steps_of
from graphkit.frontend.liveness import assigned
from graphkit.frontend.statements import assign, condition
from graphkit.ir import Sym, UnsupportedError, emit

_UNARY: dict[type, Any] = {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}

handles(ast.Constant)(lambda frame, node: node.value)
handles(ast.Name)(lambda frame, node: frame.lookup(node.id))
handles(ast.Tuple)(lambda frame, node: tuple(_spread(frame, node.elts)))
handles(ast.List)(lambda frame, node: frame.context.own(_spread(frame, node.elts)))
handles(ast.Lambda)(define)


def _spread(frame: Frame, nodes: Sequence[ast.expr]) -> list[Any]:
    values = []
    for node in nodes:
        starred = isinstance(node, ast.Starred)
        values += items_of(frame.stage(node.value)) if starred else [frame.stage(node)]  # type: ignore[attr-defined]
    return values


def _key(value: Any) -> Any:
    if operators.has_symbols(value):
        raise UnsupportedError("a key must be known when compiling", "Use an array as the table.")
    return value


@handles(ast.Set)
def _set(frame: Frame, node: ast.Set) -> Any:
    return frozenset(map(_key, _spread(frame, node.elts)))


@handles(ast.Dict)
def _dict(frame: Frame, node: ast.Dict) -> Any:
    result = {}
    for key, value in zip(node.keys, node.values):
        result.update({_key(frame.stage(key)): frame.stage(value)} if key else frame.stage(value))
    return frame.context.own(result)


@handles(ast.NamedExpr)
def _walrus(frame: Frame, node: ast.NamedExpr) -> Any:
    assign(frame, node.target, value := frame.stage(node.value))
    return value


@handles(ast.BinOp)
def _binary(frame: Frame, node: ast.expr) -> Any:
    chain = []
    while isinstance(node, ast.BinOp):  # A long sum leans to the left.
        chain.append(node)
        node = node.left
    value = frame.stage(node)
    for step in reversed(chain):
        value = operators.binary(frame, step.op, value, frame.stage(step.right))
    return value


@handles(ast.UnaryOp)
def _unary(frame: Frame, node: ast.UnaryOp) -> Any:
    if isinstance(node.op, ast.Not):
        return negation(condition(frame, node.operand))
    return python(_UNARY[type(node.op)], frame.stage(node.operand))


@handles(ast.BoolOp)
def _short_circuit(frame: Frame, node: ast.BoolOp) -> Any:
    value = frame.stage(node.values[0])
    for operand in node.values[1:]:
        sides = [lambda: frame.stage(operand), lambda: value]  # noqa: B023
        value = branch(frame, value, *(sides if isinstance(node.op, ast.And) else sides[::-1]))  # type: ignore[arg-type]
    return value


@handles(ast.IfExp)
def _conditional(frame: Frame, node: ast.IfExp) -> Any:
    test = condition(frame, node.test)
    return branch(frame, test, lambda: frame.stage(node.body), lambda: frame.stage(node.orelse))


@handles(ast.Compare)
def _compare(frame: Frame, node: ast.Compare) -> Any:
    def compare_from(left: Any, position: int) -> Any:
        right = frame.stage(node.comparators[position])
        result = operators.compare(frame, node.ops[position], left, right)
        if position + 1 == len(node.ops):
            return result
        return branch(frame, result, lambda: compare_from(right, position + 1), lambda: result)

    return compare_from(frame.stage(node.left), 0)


@handles(ast.Attribute)
def _attribute(frame: Frame, node: ast.Attribute) -> Any:
    if node.attr.startswith("__") and not node.attr.endswith("__"):
        raise UnsupportedError("a private attribute cannot be compiled", "Use one underscore.")
    return operators.get_attribute(frame, frame.stage(node.value), node.attr)


@handles(ast.Subscript)
def _subscript(frame: Frame, node: ast.Subscript) -> Any:
    return operators.get_item(frame, frame.stage(node.value), frame.stage(node.slice))


@handles(ast.Slice)
def _slice(frame: Frame, node: ast.Slice) -> slice:
    return slice(*(part and frame.stage(part) for part in (node.lower, node.upper, node.step)))


@handles(ast.Call)
def _call(frame: Frame, node: ast.Call) -> Any:
    function, args = frame.stage(node.func), _spread(frame, node.args)
    kwargs: dict[str, Any] = {}
    for keyword in node.keywords:
        value = frame.stage(keyword.value)
        kwargs = python(lambda: dict(**kwargs, **({keyword.arg: value} if keyword.arg else value)))  # noqa: B023
    return call(frame, function, tuple(args), kwargs)


@handles(ast.JoinedStr)
def _f_string(frame: Frame, node: ast.JoinedStr) -> Any:
    parts: list[Any] = []
    for part in node.values:
        if not isinstance(part, ast.FormattedValue):
            parts.append(frame.stage(part))
            continue
        value = frame.concrete(frame.stage(part.value))
        spec = frame.stage(part.format_spec) if part.format_spec else ""
        if isinstance(spec, Sym):
            raise UnsupportedError("a format must be known when compiling", "Write it out.")
        piece = (value, chr(part.conversion) if part.conversion > 0 else "", spec)
        known = not operators.has_symbols(value)
        parts.append(python(ops.Format(()).evaluate, (piece,)) if known else piece)
    return emit(ops.Format(tuple(parts))) if operators.has_symbols(parts) else "".join(parts)


def _comprehension(
    frame: Frame, clauses: Sequence[ast.comprehension], element: Callable[[Frame], Any]
) -> Steps:
    """The items of a comprehension, each made in a frame of its own when it is asked for."""
    clause, rest = clauses[0], clauses[1:]
    steps = steps_of(frame.stage(clause.iter))
    names = assigned([clause.target])

    def unfold(item: Any) -> Any:
        if isinstance(item, Nested):
            inner = steps_of(item.iterable)
            return Nested(
                dataclasses.replace(inner, item=lambda i: unfold(inner.item(i)), uses_left=1)
            )
        if isinstance(item, Filtered):
            return Filtered(item.condition, lambda: unfold(item.item()))
        frame.context.count()
        scope = dataclasses.replace(frame, names=names, parent=frame, variables={})
        scope.begin()
        assign(scope, clause.target, item)
        return filtered(scope, clause.ifs)

    def filtered(scope: Frame, tests: Sequence[ast.expr]) -> Any:
        if tests:
            return Filtered(condition(scope, tests[0]), lambda: filtered(scope, tests[1:]))
        return Nested(_comprehension(scope, rest, element)) if rest else element(scope)

    flat = steps.flat and not rest and not clause.ifs
    return dataclasses.replace(steps, item=lambda i: unfold(steps.item(i)), flat=flat, uses_left=1)


@handles(ast.GeneratorExp, ast.ListComp)
def _generator(frame: Frame, node: ast.GeneratorExp | ast.ListComp) -> Any:
    steps = _comprehension(frame, node.generators, lambda scope: scope.stage(node.elt))
    return steps if isinstance(node, ast.GeneratorExp) else frame.context.own(items_of(steps))


@handles(ast.DictComp)
def _dict_comprehension(frame: Frame, node: ast.DictComp) -> Any:
    steps = _comprehension(
        frame, node.generators, lambda scope: (_key(scope.stage(node.key)), scope.stage(node.value))
    )
    return frame.context.own(dict(items_of(steps)))
