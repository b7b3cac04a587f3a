"""Staging calls: Python functions are inlined or kept, and the rest go to whoever knows them."""

from __future__ import annotations

import ast
import dataclasses
import functools
import inspect
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from graphkit.frontend import elementwise_calls, mixed_calls, pyufuncs
from graphkit.frontend.activation import RESULT, SKIP, Activation, Context, handles, python
from graphkit.frontend.attributes import special_method
from graphkit.frontend.branches import unless
from graphkit.frontend.decisions import Need, remedied_by
from graphkit.frontend.dynamic import instances
from graphkit.frontend.joins import UNUSED
from graphkit.frontend.kept_calls import KeptCall
from graphkit.frontend.libraries import wraps_python
from graphkit.frontend.source import FunctionNode, syntax_of
from graphkit.frontend.splitting import split
from graphkit.frontend.stage_statements import run
from graphkit.frontend.standins import Aggregate, External, Intrinsic, Partial, StandIn
from graphkit.frontend.variables import liveness_of
from graphkit.ir import Location, UnsupportedError, VerificationError
from graphkit.ops import outlining

MAX_CALL_DEPTH = 32
_MOST_UNFOLDED = 200  # Calls of a recursion on constants.
_Parameter = inspect.Parameter
_PLACEHOLDER = getattr(functools, "Placeholder", object())  # From Python 3.14.


@dataclass(frozen=True, eq=False)
class Closure(StandIn):
    """A function that the staged code defines. graphkit's builders can call it too."""

    node: FunctionNode
    frame: Activation
    defaults: dict[str, Any]
    is_kept: bool = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        frame = self.frame
        body = _Body(self.node, frame.function, frame, self.defaults.__getitem__)
        return _call_body(frame, body, args, kwargs, self.is_kept)


class _Body(NamedTuple):
    """A function's syntax, and where its names and its defaults come from."""

    node: FunctionNode
    function: External
    parent: Activation | None
    default: Callable[[str], Any]


def define(frame: Activation, node: FunctionNode) -> Closure:
    defaults = {name: frame.stage(default) for name, default in _defaults(node.args).items()}
    return Closure(node, frame, defaults)


@handles(ast.FunctionDef)
def _definition(frame: Activation, node: ast.FunctionDef) -> None:
    function: Any = define(frame, node)
    for decorator in reversed(node.decorator_list):
        function = call(frame, frame.stage(decorator), (function,), {})
    frame.bind(node.name, function)


def call(frame: Activation, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if isinstance(function, Partial):
        return call(
            frame, function.function, _filled(function.args, args), function.kwargs | kwargs
        )
    if isinstance(function, Closure):
        return function(*args, **kwargs)
    if isinstance(function, Intrinsic):
        return function.function(frame, *args, **kwargs)
    if isinstance(function, Aggregate):
        return call(frame, function.special("__call__"), args, kwargs)
    if function is outlining.function and len(args) == 1 and isinstance(args[0], Closure):
        return dataclasses.replace(args[0], is_kept=True)
    if isinstance(function, type) and instances.is_plain_class(function):
        return instances.construct(frame, function, args, kwargs)
    if not isinstance(function, External):
        return mixed_calls.call(frame, function, args, kwargs)
    value = function.value
    if isinstance(value, types.FunctionType):
        return inline(frame, function, args, kwargs)

    def part(name: str) -> Any:
        return frame.context.outside.attribute(function, name, getattr(value, name))

    if isinstance(value, types.MethodType):
        return call(frame, part("__func__"), (part("__self__"), *args), kwargs)
    if isinstance(value, outlining.KeptFunction):
        return inline(frame, part("__wrapped__"), args, kwargs, is_kept=True)
    if hasattr(value, "is_graphkit_jit"):
        return call(frame, part("__wrapped__"), args, kwargs)
    if isinstance(value, np.vectorize):
        return call(frame, elementwise_calls.of_vectorize(frame, function), args, kwargs)
    if type(value).__module__.startswith("numba.") and hasattr(value, "py_func"):
        return call(frame, part("py_func"), args, kwargs)
    if (method := special_method(frame, function, "__call__")) is not None:
        return call(frame, method, args, kwargs)
    if isinstance(value, functools.partial):
        return call(frame, part("func"), _filled(part("args"), args), part("keywords") | kwargs)
    if wraps_python(value):
        return split(functools.partial(pyufuncs.call, frame, value), args, kwargs)
    return mixed_calls.call(frame, frame.concrete(function), args, kwargs)


def _filled(bound: tuple[Any, ...], args: tuple[Any, ...]) -> tuple[Any, ...]:
    """The positional arguments of a partial's call. The first of `args` fill its placeholders."""
    given, filled = list(args), list(bound)
    for at, value in enumerate(bound):
        if (value.value if isinstance(value, External) else value) is _PLACEHOLDER:
            if not given:
                problem = "missing positional arguments in 'partial' call"
                raise VerificationError.of(TypeError(problem))
            filled[at] = given.pop(0)
    return (*filled, *given)


def inline(
    caller: Activation,
    function: External,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    is_kept: bool = False,
) -> Any:
    """Stage a call of a Python function: in place, unless it is kept as a function."""
    value, outside = function.value, caller.context.outside
    node = syntax_of(value)
    positional = [arg.arg for arg in node.args.posonlyargs + node.args.args]

    def default(name: str) -> Any:
        if name in positional:
            at = positional.index(name) - len(positional)
            return read("__defaults__", at, name)
        return read("__kwdefaults__", name, name)

    def read(holder: str, key: int | str, name: str) -> Any:
        defaults, source = getattr(value, holder), f"{function.variable}.{holder}"
        try:
            found = (defaults or {})[key]
        except LookupError:
            outside.require(f"{source} is {outside.constant(defaults)}")
            raise
        return outside.read(f"{source}[{key!r}]", (*function.path, name), found, name)

    return _call_body(caller, _Body(node, function, None, default), args, kwargs, is_kept)


def _call_body(
    caller: Activation, body: _Body, args: tuple[Any, ...], kwargs: dict[str, Any], is_kept: bool
) -> Any:
    context, node = caller.context, body.node
    arguments, recursion = _bound(context, body, args, kwargs), Need("a function", node)
    if is_kept or recursion in context.decisions.late:
        return _call_kept(caller, body, arguments)
    # `sum` may be called within `sum`, but it is the user's function that recurses.
    recurses = node in context.calls and not _is_built_in(body)
    if recurses:
        context.unfolded += 1
        is_long = context.decisions.eager and context.unfolded > _MOST_UNFOLDED
        if is_long or len(context.calls) >= MAX_CALL_DEPTH or len(context.builder.outer) > 16:
            context.decisions.postpone(recursion)
    if len(context.calls) >= MAX_CALL_DEPTH:
        raise UnsupportedError(
            f"calls are nested over {MAX_CALL_DEPTH} deep", "Flatten the helpers."
        )
    with remedied_by([recursion] * recurses):
        return _run(context, body, arguments)


def _is_built_in(body: _Body) -> bool:
    return str(body.function.value.__module__).startswith("graphkit.frontend.")


def _call_kept(caller: Activation, body: _Body, arguments: dict[str, Any]) -> Any:
    context, decided, node = caller.context, caller.context.decisions, body.node

    def run_apart(arguments: dict[str, Any]) -> Any:
        """Its sites are the same at every depth, and for every caller."""
        outer = decided.nodes, context.calls
        decided.nodes, context.calls = [node], []
        try:
            return _run(context, body, arguments)
        finally:
            decided.nodes, context.calls = outer

    place = Location(body.function.value.__code__.co_filename, node.lineno)
    key = node, body.parent, id(body.function.value)
    return KeptCall(caller, getattr(node, "name", "lambda"), place, key, run_apart).stage(arguments)


def _bound(
    context: Context, body: _Body, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    signature, arguments = _signature(body.node), {}
    given = python(lambda: signature.bind_partial(*args, **kwargs)).arguments
    for name, parameter in signature.parameters.items():
        if parameter.kind is _Parameter.VAR_POSITIONAL:
            arguments[name] = given.get(name, ())
        elif parameter.kind is _Parameter.VAR_KEYWORD:
            arguments[name] = context.own(given.get(name, {}), name)
        else:
            arguments[name] = given[name] if name in given else _default_for(name, body.default)
    return arguments


def _run(context: Context, body: _Body, arguments: dict[str, Any]) -> Any:
    statements, liveness = liveness_of(body.node)
    names = liveness.locals.union(arguments)
    frame = Activation(context, body.function, liveness, names, body.parent, not _is_built_in(body))
    frame.shared, frame.home = liveness.shared & names, context.builder.scope
    frame.begin()
    context.frames.append(frame)
    for name, value in arguments.items():
        frame.bind(name, value)
    location = context.builder.location
    context.calls.append(body.node)
    try:
        run(frame, statements)
        if frame.variables[SKIP] is not True:  # It may run off its end.
            frame.at(statements[-1])
            unless(frame, SKIP, lambda: frame.variables.update({RESULT: None}), ())
    finally:
        context.calls.pop()
    context.builder.location = location
    result = frame.variables[RESULT]
    return None if result is UNUSED else result


def _default_for(name: str, default: Callable[[str], Any]) -> Any:
    """Defaults belong to the function and not to its code, so its text cannot be trusted."""
    try:
        return default(name)
    except LookupError:
        raise VerificationError.of(TypeError(f"missing a required argument: {name!r}")) from None


def _defaults(arguments: ast.arguments) -> dict[str, ast.expr]:
    positional = (arguments.posonlyargs + arguments.args)[::-1]
    pairs = [*zip(positional, arguments.defaults[::-1])][::-1]
    pairs += [(arg, x) for arg, x in zip(arguments.kwonlyargs, arguments.kw_defaults) if x]
    return {arg.arg: default for arg, default in pairs}


@functools.lru_cache(1024)
def _signature(node: FunctionNode) -> inspect.Signature:
    arguments = node.args
    groups = (
        (arguments.posonlyargs, _Parameter.POSITIONAL_ONLY),
        (arguments.args, _Parameter.POSITIONAL_OR_KEYWORD),
        ([arguments.vararg] if arguments.vararg else [], _Parameter.VAR_POSITIONAL),
        (arguments.kwonlyargs, _Parameter.KEYWORD_ONLY),
        ([arguments.kwarg] if arguments.kwarg else [], _Parameter.VAR_KEYWORD),
    )
    return inspect.Signature([_Parameter(arg.arg, kind) for args, kind in groups for arg in args])
