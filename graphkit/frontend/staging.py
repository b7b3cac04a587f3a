"""From a Python function and example arguments to a program.

The function's syntax tree is walked with real Python values for what is known and symbols for the
rest. Operations on known values just happen, and operations on symbols emit ops.
"""

from __future__ import annotations

import contextlib
import enum
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphkit.frontend import stage_expressions, stage_with  # noqa: F401  They register handlers.
from graphkit.frontend.activation import Context, DeadEndError
from graphkit.frontend.call_sites import call
from graphkit.frontend.decisions import (
    Decisions,
    RestartError,
    active_decisions,
    decisions,
    sites_of,
)
from graphkit.frontend.dynamic.given import GivenContainers
from graphkit.frontend.dynamic.packing import Boxed, as_staged, at_run_time, from_primitive
from graphkit.frontend.environment import Outside
from graphkit.frontend.joins import describe, is_number
from graphkit.frontend.mixed import Mixed, TagsNeededError
from graphkit.frontend.policy import Policy
from graphkit.frontend.specialising import Specialisations
from graphkit.frontend.standins import Aggregate, Known
from graphkit.ir import (
    Block,
    GraphkitError,
    Program,
    Sym,
    UnsupportedError,
    VerificationError,
    as_sym,
    constant,
    inline,
)
from graphkit.ir.builder import Builder, emit_failure
from graphkit.ir.calling import is_built_in
from graphkit.ir.errors import ScopeError
from graphkit.ir.hints import signature_of
from graphkit.ir.linking import linked
from graphkit.ir.sharing import may_overlap
from graphkit.ir.trees import leaves, map_tree
from graphkit.ops.containers import Collection
from graphkit.ops.containers.container_types import may_hold
from graphkit.ops.control import UnknownResultError

_MAX_TRIES = 200


@dataclass(frozen=True)
class Staged:
    """A program, and the record of what it was staged for. That reads `args` and `kwargs`."""

    program: Program
    outside: Outside
    guards: Program | None
    """For `jit`: takes the same inputs, and raises if the program was specialised for others."""


def stage(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Program:
    """The program of a Python function, for arguments given as types or as example values.

    Numbers, arrays and lists of numbers become inputs, also inside tuples. None, strings and
    functions are built in.
    """
    return stage_call(function, args, kwargs).program


def stage_inline(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Emit the ops of a function that is called on symbols, from a traced function or a pass."""
    given = map_tree(lambda x: x.type if isinstance(x, Sym) else x, (args, kwargs))
    values = [x for x in leaves((args, kwargs)) if not is_built_in(x)]
    return inline(stage(function, *given[0], **given[1]), *values)


def stage_on_symbols(
    function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    """`stage_inline`, with numbers and constant symbols as values that staging knows."""
    known = map_tree(lambda x: x if constant(x) is None else constant(x), (args, kwargs))
    given = map_tree(lambda x: x.type if isinstance(x, Sym) else Known(x), known)
    symbols = [x for x in leaves(known) if isinstance(x, Sym)]
    return inline(stage(function, *given[0], **given[1]), *symbols)


def stage_call(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    policy: Policy | None = None,
) -> Staged:
    """Stage one call. With a policy it is for `jit`, and every failure waits for the run."""
    if not callable(function):
        raise TypeError(f"expected a function, not {type(function).__name__}")
    try:
        return _stage(function, args, kwargs, policy)
    except UnsupportedError:
        if policy is None or not policy.is_general:
            raise
    # Some code, such as recursion on halves of an array, needs the sizes that it is called with.
    return _stage(function, args, kwargs, Policy())


def _stage(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], policy: Policy | None
) -> Staged:
    eager = Decisions()
    try:
        return _settled(function, args, kwargs, policy, eager)
    except UnsupportedError as error:
        if not eager.is_used:
            raise
        # Where a list or a string is of no use at run time, it may still do as a known one.
        try:
            return _settled(function, args, kwargs, policy, Decisions(eager=False))
        except (UnsupportedError, TypeError):
            raise error from None


def _settled(
    function: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    policy: Policy | None,
    decided: Decisions,
) -> Staged:
    """Stage it again and again, until no try shows that more must be left to run time."""
    token = active_decisions.set(decided)
    try:
        for _ in range(_MAX_TRIES):
            decided.begin()
            try:
                return _stage_once(function, args, kwargs, policy, decided)
            except TagsNeededError:
                decided.tagged = True
            except RestartError:
                pass
            except UnsupportedError as error:
                if not decided.leave_to_run_time(sites_of(error)):
                    raise
    finally:
        active_decisions.reset(token)
    raise UnsupportedError("what a container holds keeps changing", "Give its items one form.")


def _stage_once(
    function: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    policy: Policy | None,
    decided: Decisions,
) -> Staged:
    with Builder(tracing=True) as builder:
        outside = Outside(builder, policy)
        outside.at_run_time = given = GivenContainers(outside)
        guards = Specialisations(builder, outside.examples)
        builder.specialise = guards.specialise
        context = Context(builder, outside, guards, call, decided, at_run_time)
        decided.frame = frame = context.frame
        callee = outside.read(outside.constant(function), (), function, "function")
        values, named = _arguments(outside, function, args, kwargs)
        results: list[Sym] = []
        returns = None
        try:
            with _refusing(builder):
                returned = call(frame, callee, *_as_staged((values, named)))
                builder.location = context.last_return
                context.write_backs.flush(frame.concrete)
                returns = map_tree(lambda x: _result(x, results), returned)
        except (DeadEndError, UnknownResultError):
            pass
        except VerificationError as error:
            if error.at_run_time is None or policy is None:
                if builder.location is not None:
                    error.add_context(f"  {builder.location}    {builder.location.text}")
                raise
            emit_failure(error.at_run_time)
        decided.restart_if_stale()
        given.require_all_at_run_time()
        context.write_backs.require_same_sharing()
        inputs = tuple(outside.inputs)
        if policy is None:
            builder.symbols[:0] = guards.prologue
        body = builder.finish(inputs, results)
    overlaps = [
        (a, b)
        for (a, x), (b, y) in itertools.combinations(_mutable(outside.examples), 2)
        if may_overlap(x, y) or may_hold(a.type, b.type) or may_hold(b.type, a.type)
    ]
    name = getattr(function, "__name__", "").strip("<>") or "program"
    program = linked(Program(body, name, returns, overlaps, outside.hidden), builder)
    checks = Block(inputs, tuple(guards.prologue), (), body.scope)
    return Staged(
        program, outside, Program(checks, "guards") if policy and checks.symbols else None
    )


@contextlib.contextmanager
def _refusing(builder: Builder) -> Iterator[None]:
    """Give each refusal the user's line. Whatever else stops staging is a refusal too."""
    try:
        yield
    except UnsupportedError as error:
        error.location = error.location or builder.location
        raise
    except ScopeError as error:
        problem = "a range, an iterator or a method cannot outlive the branch or loop that made it"
        raise UnsupportedError(problem, "Make it where it is used.", builder.location) from error
    except (GraphkitError, DeadEndError, UnknownResultError):
        raise
    except RecursionError:
        problem = "the function is nested too deeply to be compiled"
        raise UnsupportedError(problem, "Split it up.", builder.location) from None
    except Exception as error:
        raise UnsupportedError(
            f"this line cannot be compiled ({type(error).__name__}: {error})",
            "Check the arguments, or do this outside the kernel.",
            builder.location,
        ) from error


def _as_staged(arguments: Any) -> Any:
    """Inputs of the containers' types, and beside one of those any tuple, as staged values."""
    inputs = [x for x in leaves(arguments) if isinstance(x, Sym)]
    convert = as_staged if any(isinstance(x.type, Collection) for x in inputs) else from_primitive
    found = {x: convert(x) for x in inputs}
    if all(old is new for old, new in found.items()):
        return arguments
    return map_tree(lambda x: found[x] if isinstance(x, Sym) else x, arguments)


def _mutable(examples: dict[Sym, Any]) -> list[tuple[Sym, Any]]:
    return [(sym, value) for sym, value in examples.items() if sym.type.mutable]


def _arguments(
    outside: Outside, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    names: list[str] = []
    try:
        signature = signature_of(function)
    except ValueError:  # Some built-ins have none.
        pass
    else:
        signature.bind(*args, **kwargs)
        names += [name for name, p in signature.parameters.items() if p.kind <= p.VAR_POSITIONAL]
    names += [names[-1] if names else "arg"] * len(args)
    outside.require(f"len(args) == {len(args)}")
    outside.require(f"list(kwargs) == {list(kwargs)!r}" if kwargs else "not kwargs")

    def read(source: str, name: str, value: Any) -> Any:
        return outside.read(source, (source,), value, name, argument=True)

    values = tuple(read(f"args[{at}]", names[at], value) for at, value in enumerate(args))
    return values, {name: read(f"kwargs[{name!r}]", name, x) for name, x in kwargs.items()}


def _result(leaf: Any, results: list[Sym]) -> Any:
    if isinstance(leaf, Mixed):
        leaf = leaf.promoted if leaf.is_exact and not isinstance(leaf, Boxed) else leaf.boxed()
    if isinstance(leaf, Aggregate):
        leaf = leaf.symbol()
    if isinstance(leaf, set):
        decisions().postpone(*decisions().frame.context.sites(leaf))
    if isinstance(leaf, Sym) or is_number(leaf):
        results.append(as_sym(leaf))
        return ...
    if leaf is None or isinstance(leaf, str | bytes | np.dtype | range | type | enum.Enum):
        return leaf
    raise UnsupportedError(
        f"the function returns {describe(leaf)}, which a kernel cannot",
        "Return numbers, arrays, strings, and containers or objects of them that it has made.",
    )
