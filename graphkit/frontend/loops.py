"""Staging `for` and `while` as loop ops.

The body is staged with a guess at the form of each variable that it assigns, and again with wider
forms until they hold what it gives. Where they never would, as when an accumulator starts as 0 and
becomes an array, first iterations are peeled off. A loop over a known range whose body needs the
counter's value is unrolled. A loop that must test the type of a variable runs only until that type
is final, and a second loop without the tests does the rest.
"""

from __future__ import annotations

import ast
import copy
import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

from graphkit import ops
from graphkit.frontend.activation import (
    RESULT,
    RETURNED,
    SKIP,
    STOP,
    Activation,
    StagingRound,
    name_symbols,
)
from graphkit.frontend.branches import (
    branch,
    negation,
    refusal,
    truth,
    unify_variable,
    unless,
    value_in,
)
from graphkit.frontend.carried import after_loop, final_kind, reseeded
from graphkit.frontend.decisions import SHORT, sites_of
from graphkit.frontend.iteration import Filtered, Nested, Steps, steps_of
from graphkit.frontend.joins import (
    UNBOUND,
    Absent,
    Maybe,
    MismatchError,
    Slot,
    fill,
    fill_from,
    is_of_kind,
    loosened,
    signature,
    take,
)
from graphkit.frontend.mixed import Mixed, all_of
from graphkit.frontend.places import is_place
from graphkit.frontend.specialising import GrowthError, NeedsValueError
from graphkit.frontend.splitting import allow_any_kinds, has_split
from graphkit.frontend.variables import assigned
from graphkit.ir import (
    Block,
    Op,
    Sym,
    UnsupportedError,
    VerificationError,
    as_sym,
    emit,
    index,
    unpack,
)

MAX_UNROLL = 256
_MAX_PEELS = 2
_MAX_ROUNDS = 32
_CONTROL = STOP, RETURNED, RESULT
_NEXT = "$next"  # The counter of the first iteration that has not run.
Emitted = tuple[Block, dict[str, Any]]  # A loop's body, and the forms of what it carries.


class LoopStatement:
    """One `for` or `while` statement. `iterate(item)` stages its body once."""

    def __init__(
        self, frame: Activation, node: ast.For | ast.While, iterate: Callable[[Any], None]
    ) -> None:
        self.frame, self.node, self.iterate = frame, node, iterate
        self.builder = frame.context.builder
        self.live = frame.liveness.around[node]
        header = node.target if isinstance(node, ast.For) else node.test
        changing = assigned([header, *node.body]) & self.live & frame.names - frame.shared
        self.names = [*sorted(changing), STOP, RETURNED, RESULT]

    def run_for(self, steps: Steps, peels: int = 0) -> None:
        if steps.unrolled:
            return self._unroll(steps)
        frame, symbols, steps = self.frame, self.builder.symbols, steps.as_of_now()
        before, emitted = dict(frame.variables), len(symbols)
        try:
            if final := self._final_kinds(*self._emit_for(steps)):
                frame.variables = dict(before)
                del symbols[emitted:]
                self._run_in_two_parts(steps, final)
            return None
        except (MismatchError, NeedsValueError, GrowthError) as error:
            failure = self._refusal(error)
            frame.variables = before
            del symbols[emitted:]
            if _may_settle(error, failure) and peels < _MAX_PEELS:
                return self._peel(steps, peels)
            if isinstance(error, GrowthError) and not self._is_written_out():
                raise failure from None
        try:
            short = not steps.known()[SHORT if sites_of(failure) else MAX_UNROLL :]
        except (UnsupportedError, VerificationError):
            short = False
        if not short:
            raise failure
        return self._unroll(steps)

    def _is_written_out(self) -> bool:
        """Whether the range owes nothing to the arguments, so a list's length may follow it."""
        variables = self.frame.variables
        names = [x.id for x in ast.walk(self.node.iter) if isinstance(x, ast.Name)]  # type: ignore[union-attr]
        return all(isinstance(variables[x], list | dict) for x in names if x in variables)

    def _refusal(self, error: Exception) -> Exception:
        if isinstance(error, MismatchError):
            self.frame.at(self.node)
        return refusal(self.frame.context, error, "in every iteration")

    def _peel(self, steps: Steps, peels: int) -> None:
        rest = steps.rest()

        def first() -> None:
            self._body(steps.item(steps.start))
            self._unless_stopped(lambda: self.run_for(rest, peels + 1))

        runs = steps.count() > 0
        if isinstance(runs, Sym) and self.frame.context.guards.peek(runs) is None:
            allow_any_kinds(runs)  # As `sum` gives 0 for no arrays.
        branch(self.frame, runs, first, live=self.live)

    def _unroll(self, steps: Steps) -> None:
        for i in steps.known():
            if self.frame.variables[STOP] is True:
                break
            self._unless_stopped(lambda: self._body(steps.known_item(i)))  # noqa: B023
        if steps.holds is not None and self.frame.variables[STOP] is not True:
            steps.holds(steps.stop)  # The last iteration may have added more.

    def _unless_stopped(self, action: Callable[[], None]) -> None:
        unless(self.frame, STOP, action, self.live)

    def _body(self, item: Any) -> None:
        self.frame.context.count()
        if isinstance(item, Nested):
            self.run_for(steps_of(item.iterable))
        elif isinstance(item, Filtered):
            branch(self.frame, item.condition, lambda: self._body(item.item()), live=self.live)
        else:
            self.iterate(item)
        self.frame.variables[SKIP] = False

    def _final_kinds(self, body: Block, forms: dict[str, Any]) -> dict[str, Any]:
        """The variables whose tags slow an outermost loop, and the kind that each should end as."""
        scopes = [self.builder.scope, *(scope for scope, _ in self.builder.outer)]
        is_inner = any(scope.unknown_writes for scope in scopes)
        if (
            not self.frame.context.tagged
            or is_inner
            or any(map(is_place, forms))
            or not has_split(body)
        ):
            return {}
        kinds = {name: final_kind(form) for name, form in forms.items()}
        return {name: kind for name, kind in kinds.items() if kind is not None and name != RESULT}

    def _run_in_two_parts(self, steps: Steps, final: dict[str, Any]) -> None:
        """Loop with tags until these variables have these kinds, and from there on without."""
        frame = self.frame

        def is_final() -> Any:
            return all_of(is_of_kind(frame.variables[name], kind) for name, kind in final.items())

        def has_more(counter: Sym) -> Any:
            frame.variables[_NEXT] = counter + steps.step
            return negation(is_final())

        def rest() -> None:
            for name, kind in final.items():
                if isinstance(value := frame.variables[name], Mixed):
                    frame.variables[name] = value.value_as(kind)
            self._emit_for(dataclasses.replace(steps, start=start))

        frame.variables[_NEXT] = as_sym(steps.start)
        first = copy.copy(self)
        first.names = [*self.names, _NEXT]
        first._emit_for(steps, has_more)
        start = frame.variables.pop(_NEXT)
        self._unless_stopped(lambda: branch(frame, is_final(), rest, live=self.live))

    def _emit_for(self, steps: Steps, has_more: Callable[[Sym], Any] | None = None) -> Emitted:
        def iteration(counter: list[Sym]) -> Any:
            self._body(steps.item(counter[0]))
            counter[0].name = counter[0].name or "i"
            stopped = self.frame.variables[STOP]
            going = None if stopped is False else negation(stopped)
            if (holds := steps.holds) is not None:
                following = functools.partial(holds, counter[0] + steps.step)
                going = truth(branch(self.frame, stopped, lambda: False, following))
            return going if has_more is None else all_of([going, has_more(counter[0])])

        start, stop, step = map(as_sym, (steps.start, steps.stop, steps.step))
        return self._emit(iteration, True, lambda *rest: ops.For(start, stop, step, *rest))

    def run_while(self, test: Callable[[], Any], peels: int = 0) -> None:
        """The condition is staged before the loop, and again at the end of its body."""
        frame, symbols = self.frame, self.builder.symbols
        condition = truth(test())
        if condition is False:
            return

        def iteration(_: list[Sym]) -> Any:
            self._body(None)
            stopped = frame.variables[STOP]
            return truth(branch(frame, stopped, lambda: False, lambda: truth(test())))

        def first() -> None:
            self._body(None)
            self._unless_stopped(lambda: self.run_while(test, peels + 1))

        before, emitted = dict(frame.variables), len(symbols)
        try:
            self._emit(iteration, False, lambda *rest: ops.While(condition, *rest))
        except (MismatchError, GrowthError) as error:
            failure = self._refusal(error)
            if peels == _MAX_PEELS or not _may_settle(error, failure):
                raise failure from None
            frame.variables = before
            del symbols[emitted:]
            branch(frame, condition, first, live=self.live)
        if isinstance(getattr(self.node, "test", None), ast.Constant):
            frame.variables[STOP] = True  # Only `break` or `return` ends `while True`.
            if not has_break(self.node.body):
                frame.variables[RETURNED] = True

    def _emit(
        self, iteration: Callable[[list[Sym]], Any], counted: bool, make: Callable[..., Op]
    ) -> Emitted:
        frame, builder = self.frame, self.builder
        before, location = frame.variables, builder.location
        places, site = frame.context.places, frame.context.decisions.site()
        known = filter(places.is_open, frame.context.loop_forms.get(site, ()))
        starts = {name: before.get(name, UNBOUND) for name in self.names}
        starts |= {name: places[name] for name in known}
        forms = {
            name: x if name in _CONTROL or name == _NEXT else loosened(x)
            for name, x in starts.items()
        }
        # An inner loop is staged again with its outer one: start from what it settled on.
        names = tuple(forms)
        key, memory = (self.node, *names, signature(forms)), frame.context.loop_forms
        if key in memory:
            forms = _widened(forms, memory[key])
            forms = {name: unify_variable(frame, name, forms[name], starts[name]) for name in forms}
        for _ in range(_MAX_ROUNDS):
            body, ends, going = self._stage_body(before, forms, iteration, counted)
            if found := {x: places[x] for x in ends or () if is_place(x) and x not in forms}:
                starts, forms = starts | found, forms | {x: loosened(y) for x, y in found.items()}
                memory[site] = [*filter(is_place, forms)]
                continue
            ends = {name: value_in(ends, name) for name in forms}
            wider = {name: unify_variable(frame, name, forms[name], ends[name]) for name in forms}
            wider = reseeded(forms, wider, starts)
            if signature(wider) == signature(forms):
                break
            forms = wider
        else:
            raise MismatchError("a variable has another type after every iteration")
        memory[key], builder.location = {name: forms[name] for name in names}, location
        extra = [] if going is None else [going]
        body = builder.extend(body, lambda: [*take(wider, ends), *extra])
        loop = emit(make(take(wider, starts), body))
        results = iter(unpack(loop))
        frame.variables = {
            name: x for name, x in before.items() if name in self.live or name[0] == "$"
        }
        for name, form in wider.items():
            value = fill_from(form, results)
            assigns = not isinstance(ends[name], Maybe | Absent) and loop.op.always_runs()
            value = value.value if assigns and isinstance(value, Maybe) else value
            self._set(name, after_loop(loop.op, value, starts[name], ends[name]))
        return body, wider

    def _set(self, name: str, value: Any) -> None:
        name_symbols(value, name)
        (self.frame.context.places if is_place(name) else self.frame.variables)[name] = value

    def _stage_body(
        self,
        before: dict[str, Any],
        forms: dict[str, Any],
        iteration: Callable[[list[Sym]], Any],
        counted: bool,
    ) -> tuple[Block, Any, Any]:
        frame, builder = self.frame, self.builder
        end: list[Any] = [None, None if counted else False]

        def build() -> tuple[list[Sym], None]:
            inputs = [builder.input(index)] if counted else []

            def carried(type: Any) -> Sym:
                inputs.append(builder.input(type))
                return inputs[-1]

            frame.variables = dict(before)
            with frame.context.places.journal() as places:
                for name, form in forms.items():
                    self._set(name, fill(form, carried))
                # An iteration runs only if the last one did not leave the loop.
                frame.variables |= dict.fromkeys((SKIP, STOP, RETURNED), False)
                with StagingRound():
                    going = iteration(inputs)
                    end[:] = frame.variables, going
            end[0] = end[0] and end[0] | places
            return inputs, None

        return builder.block(build), *end  # type: ignore[return-value]


def _may_settle(error: Exception, failure: Exception) -> bool:
    """Whether peeling off an iteration is worth a try. A list that has grown will grow again."""
    is_container = any(isinstance(x, list | dict | set) for x in getattr(error, "values", ()))
    return isinstance(error, MismatchError) and not (is_container and sites_of(failure))


def has_break(body: Iterable[ast.AST]) -> bool:
    """Whether these statements have a `break` that belongs to no loop among them."""
    return any(
        isinstance(node, ast.Break)
        or has_break(
            node.orelse if isinstance(node, ast.For | ast.While) else ast.iter_child_nodes(node)
        )
        for node in body
        if isinstance(node, ast.stmt)
    )


def _widened(forms: dict[str, Any], earlier: dict[str, Any]) -> dict[str, Any]:
    """`forms` with the slot types that they took last time, where a variable is all slots."""

    def all_slots(form: Any) -> bool:
        parts = form if isinstance(form, Maybe) else [form]
        return all(isinstance(part, Slot | Mixed | Absent) for part in parts)

    return {name: earlier[name] if all_slots(earlier[name]) else forms[name] for name in forms}
