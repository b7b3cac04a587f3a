"""Staging Python's statements."""

from __future__ import annotations

import ast
import functools
import importlib
import inspect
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
from graphkit.frontend.attributes import assign_outside, get_attribute
from graphkit.frontend.branches import branch, truth, unless
from graphkit.frontend.dynamic import instances
from graphkit.frontend.dynamic.packing import Container
from graphkit.frontend.items import delete_item, get_item, set_item
from graphkit.frontend.iteration import items_of, steps_of
from graphkit.frontend.joins import UNBOUND, text_type
from graphkit.frontend.libraries import is_library
from graphkit.frontend.loops import LoopStatement, has_break
from graphkit.frontend.mixed import Mixed
from graphkit.frontend.shape_assignment import set_shape
from graphkit.frontend.splitting import split
from graphkit.frontend.standins import Aggregate, Direct, External, Thrown
from graphkit.ir import Array, Sym, UnsupportedError, VerificationError, emit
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
            is_own = name in frame.names or name in frame.liveness.nonlocals
            if not is_own and frame.parent is not None:  # `:=` in a comprehension.
                raise UnsupportedError("`:=` cannot be compiled here", "Write it as a loop.")
            frame.bind(name, value)
        case ast.Subscript(owner, index):
            set_item(frame, frame.stage(owner), frame.stage(index), value)
        case ast.Tuple(targets) | ast.List(targets):
            _unpack(frame, targets, value)
        case ast.Attribute(owner, name):
            _set_attribute(frame, frame.stage(owner), frame.mangled(name), value)


def _set_attribute(frame: Activation, owner: Any, name: str, value: Any) -> None:
    if isinstance(owner, Sym) and has_members(owner.type):
        frame.call(Direct(setattr), owner, name, value)
    elif isinstance(owner, Sym) and name in ("real", "imag"):
        getattr(owner, name)[...] = value
    elif isinstance(owner, Sym) and isinstance(owner.type, Array) and name == "shape":
        set_shape(frame, owner, frame.concrete(value))
    elif isinstance(owner, Mixed):
        split(lambda one: _set_attribute(frame, one, name, value), owner)
    elif isinstance(owner, Aggregate | External):
        _set_on_object(frame, owner, name, value)
    elif owner is None or isinstance(owner, tuple | list | dict):
        raise VerificationError.of(AttributeError(f"cannot set attribute {name!r}"))
    else:
        raise UnsupportedError(
            "this attribute cannot be assigned to",
            "Return the value, or keep it in an object of a plain class.",
        )


def _set_on_object(frame: Activation, owner: Aggregate | External, name: str, value: Any) -> None:
    cls = owner.cls if isinstance(owner, Aggregate) else type(owner.value)
    member = inspect.getattr_static(cls, name, None)
    if isinstance(member, property):
        if member.fset is None:
            raise VerificationError.of(AttributeError(f"property {name!r} has no setter"))
        outside = frame.context.outside
        source = f"getattr({outside.constant(cls)}, {name!r}).fset"
        frame.call(outside.read(source, (id(cls), name, "fset"), member.fset, name), owner, value)
    elif isinstance(owner, External):
        assign_outside(frame, owner, name, value)
    else:
        instances.set_attribute(frame, owner, name, value)


def _unpack(frame: Activation, targets: list[ast.expr], value: Any) -> None:
    stars = [at for at, target in enumerate(targets) if isinstance(target, ast.Starred)]
    problem = f"expected {len(targets) - len(stars)} values to unpack"
    if isinstance(value, Mixed):
        value = (
            split(lambda one: tuple(_as_many(frame, one, len(targets), problem)), value)
            if not stars
            else value
        )
    elif stars and isinstance(value, Container) and value.cls is list:
        value = _around_a_star(frame, value, stars[0], len(targets) - stars[0] - 1, problem)
        targets, stars = [x.value if isinstance(x, ast.Starred) else x for x in targets], []
    elif not stars:
        value = _as_many(frame, value, len(targets), problem)
    items = items_of(value)
    if len(items) < len(targets) - len(stars) or (not stars and len(items) > len(targets)):
        raise VerificationError.of(ValueError(f"{problem}, got {len(items)}"))
    for at in stars:
        middle = slice(at, len(items) - (len(targets) - at - 1))
        items[middle] = [frame.context.own(items[middle], targets[at])]
    for target, item in zip(targets, items):
        assign(frame, target.value if isinstance(target, ast.Starred) else target, item)


def _as_many(frame: Activation, value: Any, count: int, problem: str) -> Sequence[Any]:
    """The items. Where the data decides how many there are, that is checked."""
    is_array = isinstance(value, Sym) and isinstance(value.type, Array) and value.ndim
    is_unknown = isinstance(value, Container) or (isinstance(value, Sym) and text_type(value))
    if not is_unknown and not (is_array and value.numeric.shape[0] is None):
        return items_of(value)
    steps = steps_of(value)
    emit(ops.Check(steps.count() == count, problem, ValueError))
    return [steps.at(position) for position in range(count)]


def _around_a_star(
    frame: Activation, items: Container, before: int, after: int, problem: str
) -> list[Any]:
    emit(ops.Check(frame.call(len, items) >= before + after, problem, ValueError))
    keys = [*range(before), slice(before, -after or None), *range(-after, 0)]
    return [get_item(frame, items, key) for key in keys]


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
            holder, name = frame.stage(owner), frame.mangled(name)
            old = get_attribute(frame, holder, name)
            if (new := updated(old)) is not old:  # An array is updated in place.
                _set_attribute(frame, holder, name, new)


@handles(ast.Expr)
def _expression(frame: Activation, node: ast.Expr) -> None:
    frame.stage(node.value)


@handles(ast.Pass, ast.Nonlocal)
def _pass(frame: Activation, node: ast.stmt) -> None:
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
        if isinstance(target, ast.Subscript):
            delete_item(frame, frame.stage(target.value), frame.stage(target.slice))
        elif isinstance(target, ast.Name):
            frame.lookup(target.id)
            frame.bind(target.id, UNBOUND)
        else:
            raise UnsupportedError("only variables and items can be deleted", "Assign None to it.")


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
    frame.context.write_backs.flush(frame.concrete)
    emit(ops.Raise(error.error, error.values))
    raise DeadEndError


@handles(ast.Assert)
def _assert(frame: Activation, node: ast.Assert) -> None:
    def fail() -> None:
        values = () if node.msg is None else (frame.concrete(frame.stage(node.msg)),)
        frame.context.write_backs.flush(frame.concrete)
        emit(ops.Raise(AssertionError, values))
        raise DeadEndError

    if not __debug__:
        return
    test = condition(frame, node.test)
    message = getattr(node.msg, "value", None) if node.msg else ""
    if isinstance(test, Sym) and isinstance(message, str) and not frame.context.write_backs:
        emit(ops.Check(test, message, AssertionError))
    else:
        branch(frame, test, lambda: None, fail)
