"""Keeping a place in memory in a value that a loop carries, so that it need not be read back."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, NamedTuple

from graphkit import (
    Block,
    PlannedTransformer,
    Program,
    Sym,
    constant,
    dim,
    emit,
    ops,
    trace_block,
    unpack,
)
from graphkit.kit import (
    Footprint,
    Get,
    ParallelFor,
    Set,
    convert_joins,
    exact_key,
    map_tree,
    overlap,
)
from graphkit.transformers.code_motion import can_guard, if_it_runs
from graphkit.transformers.loops.windows import stored


class _Carried(NamedTuple):
    """A place that a loop's body `reads` and `writes`, in old statements. The functions emit."""

    reads: set[Sym]
    writes: set[Sym]
    first: Callable[[], Sym]
    """What it holds before the loop."""
    write: Callable[[Sym], Sym]
    """Stands for one of the writes, and gives what the place holds after it."""
    last: Callable[[Sym], object] = lambda value: None
    """Gets what it holds after the loop."""


class _Carrying(PlannedTransformer):
    verb: ClassVar[str]

    def places(self, loop: Sym, op: ops.For | ops.While) -> Iterable[_Carried]:
        raise NotImplementedError

    def plan(self, program: Program) -> dict[Sym, list[_Carried]]:
        return {
            loop: places
            for loop, op in program.walk()
            if isinstance(op, ops.For | ops.While) and not isinstance(op, ParallelFor)
            if can_guard(loop) and (places := list(self.places(loop, op)))
        }

    def before_blocks(self, sym: Sym, op: Any) -> Any:
        if sym not in self.planned:
            return None
        self.hits[self.verb] += len(self.planned[sym])
        # The places need not exist if the loop does not run.
        return if_it_runs(sym, op, lambda: self._carrying(op, self.planned[sym]))

    def _carrying(self, loop: ops.For | ops.While, places: list[_Carried]) -> tuple[Sym, ...]:
        old, count = loop.body, len(loop.inits)
        owners = {x: at for at, place in enumerate(places) for x in place.reads | place.writes}

        def body(*inputs: Sym) -> list[Sym]:
            values = list(inputs[len(old.inputs) :])
            for before, new in zip(old.inputs, inputs):
                new.inherit(before)
                self.substitute(before, new)
            for sym in old.symbols:
                if (at := owners.get(sym)) is None:
                    self.transform_statements([sym])
                elif sym in places[at].reads:
                    self.substitute(sym, values[at])
                else:
                    values[at] = places[at].write(sym)
            results = [self[result] for result in old.results]
            return [*results[:count], *values, *results[count:]]

        firsts = [place.first() for place in places]
        block = trace_block(body, *(x.type for x in (*old.inputs, *firsts)))
        results = unpack(
            emit(convert_joins(loop.replace(inits=(*loop.inits, *firsts), body=block)))
        )
        for place, value in zip(places, results[count:]):
            place.last(value)
        return results[:count]


class PromoteCells(_Carrying):
    """Carry a cell through a loop as a scalar, if it is all that the loop touches of its array.

    for k in range(m):    ->    cell = c[i]
        c[i] += a[k]            for k in range(m):
                                    cell += a[k]
                                c[i] = cell
    """

    verb = "promoted"

    def places(self, loop: Sym, op: ops.For | ops.While) -> Iterable[_Carried]:
        outside = set(op.body.captured)
        for cell in {x.array: x for _, x in op.body if isinstance(x, Set)}.values():
            if outside.issuperset(cell.inputs[:-1]) and self._is_alone(cell, op.body):
                yield self._cell(cell, op.body)

    def _is_alone(self, cell: Set, body: Block) -> bool:
        aliases = self.program.aliases
        roots = aliases.roots(cell.array)
        for sym, op in body:
            if isinstance(op, Get | Set) and op.array is cell.array:
                if exact_key(op.indices) != exact_key(cell.indices):
                    return False
            elif aliases.footprint(sym).conflicts(Footprint(writes=roots)):
                return False
        return True

    def _cell(self, cell: Set, body: Block) -> _Carried:
        def load() -> Get:
            return Get(cell.array, cell.indices).map_inputs(self.__getitem__)

        return _Carried(
            reads={sym for sym, op in body if isinstance(op, Get) and op.array is cell.array},
            writes={sym for sym, op in body if isinstance(op, Set) and op.array is cell.array},
            first=lambda: emit(load()),
            write=lambda store: stored(self[store.op.inputs[-1]], cell.array.numeric.element),
            last=lambda value: emit(Set(load().array, load().indices, value)),
        )


class CarryColumns(_Carrying):
    """In `for t: a[:, t] = f(a[:, t - 1])`, keep the last column: a strided read is slow.

    for t in range(1, n):           ->    last = a[:, 0]
        a[:, t] = f(a[:, t - 1])          for t in range(1, n):
                                              a[:, t] = last = f(last)
    """

    verb = "carried"

    def places(self, loop: Sym, op: ops.For | ops.While) -> Iterable[_Carried]:
        if type(op) is not ops.For or constant(op.step) != 1 or op.keep_going is not None:
            return
        for store, assign in op.body:
            if isinstance(assign, ops.Assign) and self._is_only_write(store, assign, op.body):
                for view in op.body.symbols:
                    if _is_previous(view, assign.array, op) and _only_read(view, store, op):
                        yield self._column(op, view, store)
                        return

    def _is_only_write(self, store: Sym, assign: ops.Assign, body: Block) -> bool:
        """Whether it stores a new column as it is, and nothing else writes the two."""
        aliases, (target, value) = self.program.aliases, assign.inputs
        if value.type is not target.type or value.ndim != 1 or not isinstance(value.op, ops.Ufunc):
            return False
        memory = aliases.roots(target) | aliases.roots(value)
        others = (x for x in body.symbols if x is not store)
        return not any(overlap(aliases.footprint(x).writes, memory) for x in others)

    def _column(self, loop: ops.For, view: Sym, store: Sym) -> _Carried:
        def first() -> Sym:
            column: Any = view.op
            index = map_tree(lambda x: self[x] if isinstance(x, Sym) else x, column.index[:-1])
            return self[column.array][(*index, self[loop.start] - 1)]

        def write(store: Sym) -> Sym:
            self.transform_statements([store])
            column, value = (self[x] for x in store.op.inputs)
            if None not in value.numeric.shape:
                return value
            return ops.cond(dim(value) != 1, lambda: value, lambda: column)[0]  # It may broadcast.

        return _Carried({view}, {store}, first, write)


def _is_previous(view: Sym, target: Sym, loop: ops.For) -> bool:
    read, written = view.op, target.op
    if not isinstance(read, ops.Subscript) or not isinstance(written, ops.Subscript):
        return False
    *rest, last = read.index
    if read.replace(index=(*rest, loop.iterator)) != written or not isinstance(last, Sym):
        return False
    invariant = all(x.scope is not loop.body.scope for x in read.inputs[:-1])
    match last.op:
        case ops.Sub(t, step) | ops.Add(t, step) if t is loop.iterator:
            back = 1 if isinstance(last.op, ops.Sub) else -1
            return invariant and step.type is t.type and constant(step) == back
    return False


def _only_read(view: Sym, store: Sym, loop: ops.For) -> bool:
    users = [sym for sym, op in loop.body if view in op.uses]
    reads = all(isinstance(sym.op, ops.Ufunc) and sym.time < store.time for sym in users)
    return bool(users) and reads and view not in loop.body.results
