"""Staging Python's statements."""

from __future__ import annotations

import ast
import functools
import importlib
from collections.abc import Sequence
from typing import Any

from graphkit import ops
from graphkit.frontend import operators
from graphkit.frontend.activation import (
    FLAGS,
    RESULT,
    RETURNED,
    SKIP,
    STOP,
    Activation,
    DeadEndError,
    handles,
    python,
)
from graphkit.frontend.attributes import get_attribute
from graphkit.frontend.branches import branch, truth, unless
from graphkit.frontend.environment import is_library
from graphkit.frontend.items import get_item, set_item
from graphkit.frontend.iteration import items_of, steps_of
from graphkit.frontend.joins import UNBOUND
from graphkit.frontend.loops import LoopStatement, has_break
from graphkit.frontend.shape_assignment import set_shape
from graphkit.frontend.standins import Direct, Thrown
from graphkit.ir import Array, Sym, UnsupportedError, VerificationError, dim, emit
from graphkit.ir.implementations import has_members

_MAX_FOLDED_DEPTH = 10


def run(frame: Activation, body: Sequence[ast.stmt]) -> None:
    """Stage statements. Those after one that may leave run only if it did not."""
    rest = _Cursor(frame, body)
    rest.until_an_exit()
    while rest.position < len(body) and frame.variables[SKIP] is not True:
        if _is_shallow(frame):
            others = functools.partial(run, frame, body[rest.position :])
            return unless(frame, SKIP, others, frame.liveness.after[body[-1]])
        unless(frame, SKIP, functools.partial(rest.until_an_exit, rest.position), rest)


def _is_shallow(frame: Activation) -> bool:
    """Whether all the statements after an exit may go in one block, and not a block each."""
    return len(frame.context.builder.outer) < _MAX_FOLDED_DEPTH


class _Cursor:
    """A position in a list of statements. As a container, it has the variables live there."""

    def __init__(self, frame: Activation, body: Sequence[ast.stmt]) -> None:
        self.frame, self.body, self.position = frame, body, 0

    def __contains__(self, name: object) -> bool:
        return name in self.frame.liveness.after[self.body[self.position - 1]]

    def until_an_exit(self, start: int = 0) -> None:
        frame, body = self.frame, self.body
        self.position = len(body)  # Where it stays if a statement fails for certain.
        for position in range(start, len(body)):
            if frame.variables[SKIP] is not False:
                self.position = position
                return
            node = body[position]
            frame.context.count()
            frame.at(node)
            if not isinstance(node, ast.If):
                frame.stage(node)
                continue
            node, test = _first_open_arm(frame, node)
            folds = isinstance(test, Sym) and _is_shallow(frame) and _leaves(node.body)
            branch(
                frame,
                test,
                functools.partial(run, frame, node.body),
                functools.partial(
                    run, frame, [*node.orelse, *(body[position + 1 :] if folds else ())]
                ),
                frame.liveness.after[body[-1] if folds else node],
            )
            if folds:
                return


def _first_open_arm(frame: Activation, node: ast.If) -> tuple[ast.If, Any]:
    """The `if` or `elif` past those whose conditions are known to be false, and its condition."""
    while (test := condition(frame, node.test)) is False:
        if len(node.orelse) != 1 or not isinstance(following := node.orelse[0], ast.If):
            break
        frame.at(node := following)
    return node, test


def _leaves(body: Sequence[ast.stmt]) -> bool:
    return isinstance(body[-1], ast.Return | ast.Break | ast.Continue)


def condition(frame: Activation, node: ast.expr) -> Any:
    """The truth of an expression, where its value does not matter."""
    if not isinstance(node, ast.BoolOp):
        return truth(frame.stage(node))
    result = condition(frame, node.values[0])
    for operand in node.values[1:]:
        following = functools.partial(condition, frame, operand)
        if isinstance(node.op, ast.And):
            result = branch(frame, result, following, lambda: False)
        else:
            result = branch(frame, result, lambda: True, following)
    return truth(result)


def assign(frame: Activation, target: ast.expr, value: Any) -> None:
    match target:
        case ast.Name(name):
            if name not in frame.names and frame.parent is not None:  # `:=` in a comprehension.
                raise UnsupportedError("`:=` cannot be compiled here", "Write it as a loop.")
            frame.bind(name, value)
        case ast.Subscript(owner, index):
            set_item(frame, frame.stage(owner), frame.stage(index), value)
        case ast.Tuple(targets) | ast.List(targets):
            _unpack(frame, targets, value)
        case ast.Attribute(owner, name):
            _set_attribute(frame, frame.stage(owner), name, value)


def _set_attribute(frame: Activation, owner: Any, name: str, value: Any) -> None:
    if isinstance(owner, Sym) and has_members(owner.type):
        frame.call(Direct(setattr), owner, name, value)
    elif isinstance(owner, Sym) and name in ("real", "imag"):
        getattr(owner, name)[...] = value
    elif isinstance(owner, Sym) and isinstance(owner.type, Array) and name == "shape":
        set_shape(frame, owner, frame.concrete(value))
    else:
        raise UnsupportedError(
            "an attribute cannot be assigned to",
            "Return the value, or write into an array, as in `self.x[...] = value`.",
        )


def _unpack(frame: Activation, targets: list[ast.expr], value: Any) -> None:
    stars = [at for at, target in enumerate(targets) if isinstance(target, ast.Starred)]
    problem = f"expected {len(targets) - len(stars)} values to unpack"
    if (
        not stars
        and isinstance(value, Sym)
        and isinstance(value.type, Array)
        and value.numeric.shape[:1] == (None,)
    ):
        emit(ops.Check(dim(value, 0) == len(targets), problem, ValueError))
        value = [value[position] for position in range(len(targets))]
    items = items_of(value)
    if len(items) < len(targets) - len(stars) or (not stars and len(items) > len(targets)):
        raise VerificationError.of(ValueError(f"{problem}, got {len(items)}"))
    for at in stars:
        middle = slice(at, len(items) - (len(targets) - at - 1))
        items[middle] = [frame.context.own(items[middle])]
    for target, item in zip(targets, items):
        assign(frame, target.value if isinstance(target, ast.Starred) else target, item)


@handles(ast.Assign)
def _assign(frame: Activation, node: ast.Assign) -> None:
    value = frame.stage(node.value)
    for target in node.targets:
        assign(frame, target, value)


@handles(ast.AnnAssign)
def _annotated(frame: Activation, node: ast.AnnAssign) -> None:
    if node.value is not None:
        assign(frame, node.target, frame.stage(node.value))


@handles(ast.AugAssign)
def _augmented(frame: Activation, node: ast.AugAssign) -> None:
    def updated(old: Any) -> Any:
        name = operators.NAMES[type(node.op)]
        return operators.binary(frame, name, old, frame.stage(node.value), in_place=True)

    match node.target:
        case ast.Name(name):
            frame.bind(name, updated(frame.lookup(name)))
        case ast.Subscript(owner, index):
            container, key = frame.stage(owner), frame.stage(index)
            old = get_item(frame, container, key)
            set_item(frame, container, key, updated(old))
        case ast.Attribute(owner, name):
            old = get_attribute(frame, frame.stage(owner), frame.mangled(name))
            if (new := updated(old)) is not old:  # An array is updated in place.
                assign(frame, node.target, new)


@handles(ast.Expr)
def _expression(frame: Activation, node: ast.Expr) -> None:
    frame.stage(node.value)


@handles(ast.Pass)
def _pass(frame: Activation, node: ast.Pass) -> None:
    pass


@handles(ast.Global)
def _global(frame: Activation, node: ast.Global) -> None:
    if frame.names.intersection(node.names):
        raise UnsupportedError(
            "a global variable cannot be assigned to", "Return the value, or write into an array."
        )


@handles(ast.Delete)
def _delete(frame: Activation, node: ast.Delete) -> None:
    for target in node.targets:
        if not isinstance(target, ast.Name):
            raise UnsupportedError("only variables can be deleted", "Build a new container.")
        frame.lookup(target.id)
        frame.variables[target.id] = UNBOUND


@handles(ast.Import, ast.ImportFrom)
def _import(frame: Activation, node: ast.Import | ast.ImportFrom) -> None:
    for alias in node.names:
        name = node.module or "" if isinstance(node, ast.ImportFrom) else alias.name
        module = None if getattr(node, "level", 0) else python(importlib.import_module, name)
        if module is None or not is_library(module):
            raise UnsupportedError("this import cannot be compiled", "Move it out of the function.")
        if isinstance(node, ast.ImportFrom):
            frame.bind(alias.asname or alias.name, python(getattr, module, alias.name))
        else:
            top = name.partition(".")[0]
            frame.bind(
                alias.asname or top, module if alias.asname else importlib.import_module(top)
            )


@handles(ast.For, ast.While)
def _loop(frame: Activation, node: ast.For | ast.While) -> None:
    def iterate(item: Any) -> None:
        if isinstance(node, ast.For):
            assign(frame, node.target, item)
        run(frame, node.body)
        frame.at(node)

    loop = LoopStatement(frame, node, iterate)
    if isinstance(node, ast.For):
        loop.run_for(steps_of(frame.stage(node.iter)))
    else:
        loop.run_while(lambda: condition(frame, node.test))
    # From here on the flags speak of the enclosing loop, which only `return` has left.
    stopped = frame.variables[STOP]
    frame.variables[SKIP] = frame.variables[STOP] = frame.variables[RETURNED]
    if node.orelse:

        def otherwise() -> None:
            frame.variables |= dict.fromkeys(FLAGS, False)
            run(frame, node.orelse)

        def left() -> None:
            if not has_break(node.body):
                frame.variables |= dict.fromkeys(FLAGS, True)

        branch(frame, stopped, left, otherwise, frame.liveness.after[node])


@handles(ast.Continue)
def _continue(frame: Activation, node: ast.Continue) -> None:
    frame.variables[SKIP] = True


@handles(ast.Break)
def _break(frame: Activation, node: ast.Break) -> None:
    frame.variables |= {SKIP: True, STOP: True}


@handles(ast.Return)
def _return(frame: Activation, node: ast.Return) -> None:
    value = None if node.value is None else frame.stage(node.value)
    frame.context.last_return = frame.context.builder.location
    frame.variables |= {SKIP: True, STOP: True, RETURNED: True, RESULT: value}


@handles(ast.Raise)
def _raise(frame: Activation, node: ast.Raise) -> None:
    error = None if node.exc is None else frame.stage(node.exc)
    if isinstance(error, type) and issubclass(error, BaseException):
        error = Thrown(error, ())
    if not isinstance(error, Thrown):
        raise UnsupportedError("only a new exception can be raised", 'Write raise Error("why").')
    emit(ops.Raise(error.error, error.values))
    raise DeadEndError


@handles(ast.Assert)
def _assert(frame: Activation, node: ast.Assert) -> None:
    def fail() -> None:
        values = () if node.msg is None else (frame.concrete(frame.stage(node.msg)),)
        emit(ops.Raise(AssertionError, values))
        raise DeadEndError

    if not __debug__:
        return
    test = condition(frame, node.test)
    message = getattr(node.msg, "value", None) if node.msg else ""
    if isinstance(test, Sym) and isinstance(message, str):
        emit(ops.Check(test, message, AssertionError))
    else:
        branch(frame, test, lambda: None, fail)
