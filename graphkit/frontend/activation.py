"""The state of staging: what the whole run shares, and the variables of one call."""

from __future__ import annotations

import ast
import builtins
import functools
import itertools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from graphkit.frontend.decisions import UNIONS, Decisions, with_sites
from graphkit.frontend.environment import Outside
from graphkit.frontend.joins import UNBOUND, UNUSED, Joining, Maybe
from graphkit.frontend.mixed import Mixed
from graphkit.frontend.places import Places, label_of
from graphkit.frontend.specialising import GrowthError, Specialisations
from graphkit.frontend.standins import Aggregate, External, StandIn
from graphkit.frontend.variables import LiveVariables
from graphkit.frontend.write_backs import WriteBacks
from graphkit.ir import (
    GraphkitError,
    Location,
    Sym,
    UnsupportedError,
    VerificationError,
    as_sym,
    emit,
)
from graphkit.ir.builder import Builder, emit_failure
from graphkit.ir.core import Check
from graphkit.ir.symbol import Scope
from graphkit.ir.trees import map_tree
from graphkit.ops.control import UnknownResultError

F = TypeVar("F", bound=Callable[..., Any])
MAX_STEPS = 50_000

# Control flow is data: each of these variables is a bool or a boolean symbol.
SKIP = "$skip"  # The rest of this iteration, or of the function, does not run.
STOP = "$stop"  # The innermost loop ends.
RETURNED = "$returned"
RESULT = "$result"
FLAGS = (SKIP, STOP, RETURNED)

_HANDLERS: dict[type, Callable[..., Any]] = {}
_GENERATOR = "Append the items to a list and return that, or write a generator expression."
_ADVICE: dict[type, tuple[str, str]] = {
    ast.Try: ("`try`", "Test for the condition with `if`, or catch the error outside."),
    ast.TryStar: ("`try`", "Test for the condition with `if`, or catch the error outside."),
    ast.Yield: ("`yield`", _GENERATOR),
    ast.YieldFrom: ("`yield from`", _GENERATOR),
    ast.Match: ("`match`", "Use `if` and `elif`."),
    ast.ClassDef: ("a class definition", "Define the class outside the function."),
}


def handles(*node_types: type) -> Callable[[F], F]:
    """Register how one kind of statement or expression is staged."""

    def register(function: F) -> F:
        _HANDLERS.update(dict.fromkeys(node_types, function))
        return function

    return register


class DeadEndError(Exception):
    """The path being staged has raised for certain, so nothing follows on it."""


class StagingRound:
    """A `with` block for staging one path. A certain failure ends it, and becomes an op."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, VerificationError) and error.at_run_time is not None:
            emit_failure(error.at_run_time)
            return True
        return isinstance(error, DeadEndError | UnknownResultError)


class _Owned(NamedTuple):
    """A list, dict or set that the function made. With no `scope`, it cannot change any more."""

    container: Any
    scope: Scope | None
    site: Hashable


@dataclass
class Context:
    builder: Builder
    outside: Outside
    guards: Specialisations
    call: Callable[[Activation, Any, tuple[Any, ...], dict[str, Any]], Any]
    decisions: Decisions
    at_run_time: Callable[..., Any]
    """Makes a container of the program from a known one."""
    calls: list[ast.AST] = field(default_factory=list)
    frames: list[Activation] = field(default_factory=list)
    """Every call of a Python function so far."""
    reshaped: dict[Sym, Sym] = field(default_factory=dict)
    """For the view that an assignment to `.shape` has made, what stands for the array itself."""
    containers: dict[int, _Owned] = field(default_factory=dict)
    joined_sites: set[Hashable] = field(default_factory=set)
    """Those of the containers for which a branch or a loop has given a copy."""
    variants: list[Any] = field(default_factory=list)
    """The functions of the program that are being staged, or that may be called again."""
    decided: set[Location | None] = field(default_factory=set)
    """The lines with a branch of which only one side could be compiled."""
    last_return: Location | None = None
    loop_forms: dict[Any, Any] = field(default_factory=dict)
    steps: int = 0
    unfolded: int = 0
    """How many recursive calls have been inlined."""

    @functools.cached_property
    def places(self) -> Places:
        return Places(self.builder)

    @functools.cached_property
    def write_backs(self) -> WriteBacks:
        return WriteBacks(self.outside, self.places, self.guards.root)

    @functools.cached_property
    def frame(self) -> Activation:
        """One with no variables, to make calls from."""
        return Activation(
            self, External(None, "", ()), LiveVariables([]), frozenset(), locate=False
        )

    @property
    def tagged(self) -> bool:
        return self.decisions.tagged

    @property
    def joining(self) -> Joining:
        return Joining(self.freeze, self.tagged, unions=UNIONS in self.decisions.late)

    def count(self, steps: int = 1) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise UnsupportedError(
                f"the function unfolds to more than {MAX_STEPS:,} statements",
                "Loop over a range or an array, which is not unrolled.",
            )

    def own(self, container: Any, *more: Hashable) -> Any:
        """Note that the function made this list, dict or set here, so it may change it here.

        If an earlier try has shown that to be too little, the result is a run-time container.
        """
        if type(container) not in (list, dict, set):
            return container
        if self.decisions.is_late(*more):
            return self.at_run_time(container, *more)
        self.containers[id(container)] = _Owned(
            container, self.builder.scope, self.decisions.site(*more)
        )
        return container

    def sites(self, *values: Any) -> set[Hashable]:
        """Where the known containers among some values came from."""
        found: set[Hashable] = set()
        for value in (x for x in values if type(x) in (list, dict, set)):
            owned, read = self.containers.get(id(value)), self.outside.sites(value)
            found |= read or ({owned.site} if owned and owned.site else self.joined_sites)
        return found

    def freeze(self, container: Any) -> None:
        sites = self.sites(container)
        if self.places.is_tracked(container):
            problem = f"a {type(container).__name__} that changes cannot be chosen at run time"
            self.decisions.require_late(sites, problem, "Keep a flag that says which it is.")
        self.joined_sites |= sites
        site = self.containers[id(container)].site if id(container) in self.containers else None
        self.containers[id(container)] = _Owned(container, None, site)

    def home_of(self, container: Any) -> Scope | None:
        """The open block in which the function made a container that may still change."""
        scope = self.containers[id(container)].scope if id(container) in self.containers else None
        return scope if scope is not None and scope.builder is not None else None

    def require_own(self, container: Any) -> None:
        """Require that a known container may grow or shrink here."""
        home, sites = self.home_of(container), self.sites(container)
        what = getattr(container, "what", f"a {type(container).__name__}")
        hint = "At run time it can hold numbers, arrays, strings, tuples, containers and objects."
        if home is None:
            self.decisions.require_late(sites, f"{what} cannot be changed here", hint)
        if home is not self.builder.scope:
            problem = f"{what} cannot grow or change inside a compiled loop or branch"
            raise with_sites(GrowthError(problem, hint), sites)


def _require_real(value: Any) -> Any:
    if isinstance(value, StandIn):
        raise UnsupportedError(
            f"this use of {value.what} cannot be compiled", "Use arrays, numbers and tuples."
        )
    return value


def python(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Run plain Python on known values. What it raises is what the program would raise."""
    for arg in args:
        _require_real(arg)
    try:
        with np.errstate(all="ignore"):
            result = function(*args, **kwargs)
    except (GraphkitError, DeadEndError, UnknownResultError, RecursionError, MemoryError):
        raise
    except Exception as error:
        raise VerificationError.of(error) from None
    if type(result) is tuple and result and isinstance(result[0], np.ndarray):
        return tuple(map(as_sym, result))
    return as_sym(result) if isinstance(result, np.ndarray) else result


@dataclass(eq=False)
class Activation:
    context: Context
    function: External
    """The Python function whose globals and closure this code sees."""
    liveness: LiveVariables
    names: frozenset[str]
    """The local variables, bound or not."""
    parent: Activation | None = None
    locate: bool = True
    variables: dict[str, Any] = field(default_factory=dict)
    shared: frozenset[str] = frozenset()
    """The variables that inner functions assign to. They are places, and are kept in `cells`."""
    cells: dict[str, Any] = field(default_factory=dict)
    home: Scope | None = None

    def stage(self, node: ast.AST) -> Any:
        """Stage one statement, or evaluate one expression."""
        handler = _HANDLERS.get(type(node))
        if handler is None:
            what, hint = _ADVICE.get(type(node), ("this construct", "Do it outside the kernel."))
            raise UnsupportedError(f"{what} cannot be compiled", hint)
        nodes = self.context.decisions.nodes
        nodes.append(node)
        try:
            return handler(self, node)
        finally:
            nodes.pop()

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self.context.call(self, function, args, kwargs)

    def at(self, node: ast.stmt | ast.expr) -> None:
        if self.locate:
            file = self.function.value.__code__.co_filename
            self.context.builder.location = Location(file, node.lineno)

    def mangled(self, name: str) -> str:
        """An attribute's name, with the class in front if it is private."""
        if not name.startswith("__") or name.endswith("__"):
            return name
        path = self.function.value.__code__.co_qualname.split(".")
        classes = [a for a, b in itertools.pairwise(path) if "<locals>" not in (a, b)]
        return f"_{classes[-1].lstrip('_')}{name}" if classes else name

    def begin(self) -> None:
        self.variables |= dict.fromkeys(FLAGS, False) | {RESULT: UNUSED}

    def bind(self, name: str, value: Any) -> None:
        name_symbols(value, name)
        if name in self.shared and self.home is not None:
            self.context.places.assign(self.cells, name, value, self.home)
        elif name in self.names or name[0] == "$":
            self.variables[name] = value
        elif self.parent is not None:
            self.parent.bind(name, value)
        else:
            old = self._outer(name)
            self.context.write_backs.assign(self._cell(name), "cell_contents", old, value)

    def _cell(self, name: str) -> External:
        """That of a variable of a function which is not staged."""
        at = self.function.value.__code__.co_freevars.index(name)
        source, path = f"{self.function.variable}.__closure__[{at}]", (*self.function.path, at)
        return self.context.outside.read(source, path, self.function.value.__closure__[at], name)  # type: ignore[no-any-return]

    def lookup(self, name: str) -> Any:
        if name not in self.names:
            return self.parent.lookup(name) if self.parent else self._outer(name)
        value = (self.cells if name in self.shared else self.variables).get(name, UNBOUND)
        problem = f"cannot access local variable {name!r} where it is not associated with a value"
        if isinstance(value, Maybe):
            emit(Check(value.bound, problem, UnboundLocalError))
            value = value.value
        if value is UNBOUND or value is UNUSED:
            raise VerificationError.of(UnboundLocalError(problem))
        return value

    def _outer(self, name: str) -> Any:
        outside, function = self.context.outside, self.function.value
        if name in function.__code__.co_freevars:
            position = function.__code__.co_freevars.index(name)
            source = f"{self.function.variable}.__closure__[{position}].cell_contents"
            try:
                value = function.__closure__[position].cell_contents
            except ValueError:
                problem = f"{name} has no value yet"
                raise UnsupportedError(problem, "Assign to it before the call.") from None
            assigned = self.context.write_backs.attributes_of(function.__closure__[position])
            if "cell_contents" in assigned:
                self._cell(name)
                return assigned["cell_contents"]
            return outside.read(source, (*self.function.path, name), value, name)
        namespace = outside.constant(function.__globals__)
        if name in function.__globals__:
            path = (id(function.__globals__), name)
            return outside.read(f"{namespace}[{name!r}]", path, function.__globals__[name], name)
        outside.require(f"{name!r} not in {namespace}")
        if hasattr(builtins, name):
            return getattr(builtins, name)
        outside.require(f"not hasattr({outside.constant(builtins)}, {name!r})")
        raise VerificationError.of(NameError(f"name {name!r} is not defined"))

    def concrete(self, tree: Any) -> Any:
        """`tree` with each outside object as itself, to hand to code that is not staged."""

        def itself(leaf: Any) -> Any:
            if isinstance(leaf, External):
                return self.context.outside.pin(leaf)
            if isinstance(leaf, Aggregate):
                return leaf.symbol()
            return leaf.boxed() if isinstance(leaf, Mixed) else _require_real(leaf)

        return map_tree(itself, tree)

    def known(self, tree: Any) -> Any:
        """`concrete`, and with the value of each symbol, on which the program is specialised."""
        specialise = self.context.guards.specialise
        tree = map_tree(lambda x: x.specialised() if isinstance(x, Mixed) else x, tree)
        return map_tree(lambda x: specialise(x) if isinstance(x, Sym) else x, self.concrete(tree))


def name_symbols(value: Any, name: str) -> None:
    if isinstance(value, Maybe):
        value = value.value
    if isinstance(value, Mixed):
        value = value.promoted
    if isinstance(value, Aggregate):
        value = getattr(value, "sym", None)
    if isinstance(value, Sym) and not value.name:
        value.name = label_of(name)
