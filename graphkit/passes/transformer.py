"""Passes that build a new program from an old one, statement by statement."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from graphkit.ir import (
    Array,
    Block,
    Op,
    PassError,
    Program,
    Roots,
    Scalar,
    Sym,
    TupleType,
    Type,
    as_sym,
    emit,
    overlap,
    unit,
)
from graphkit.ir.aliases import ANYWHERE
from graphkit.ir.builder import Builder
from graphkit.ir.copying import (
    copy_block,
    copy_statements,
    inline,
    mirror,
    mirror_inputs,
    settle_flows,
)
from graphkit.ir.core import Copy, MakeTuple, Project
from graphkit.ir.linking import linked, with_only_recursion
from graphkit.ir.op import INPUT
from graphkit.ir.subprograms import Define, Invoke, prototype_of
from graphkit.ir.types import WEAK_TYPES, refines
from graphkit.passes.base import Pass
from graphkit.passes.retyping import as_declared, follow_results, input_types
from graphkit.passes.traversal import DELETE


class _Substitution(dict[Sym, Sym]):
    """Old symbols to new. A tuple replaced item by item is made only where it is used whole."""

    def __init__(self) -> None:
        self.tuples: dict[Sym, tuple[Any, ...]] = {}

    def __missing__(self, old: Sym) -> Sym:
        if old in self.tuples:
            return as_sym(self.tuples[old])
        raise PassError(f"{old} is used, but it was deleted or has not been transformed yet")


class Transformer(Pass):
    """Rebuilds a program in order, and lets `transform` keep, replace or delete each statement.

    Whatever a hook emits goes where the current statement stood, and takes its source location.
    """

    retypes: ClassVar[bool] = False
    """Whether replacements may have any type. Carried values then follow, with casts at joins."""

    enclosing: list[Sym]
    """The old statements whose blocks hold the current one, outermost first."""

    _RUN_STATE: ClassVar[tuple[str, ...]] = (
        *Pass._RUN_STATE,
        *("enclosing", "_new", "_origins", "_builder", "_inputs", "_extra_results", "_began"),
    )

    # ---- Hooks ----

    def transform(self, sym: Sym, op: Op) -> Any:
        """`sym` is the old symbol, and `op` has the new operands and the transformed blocks.

        Return None to keep the statement, a value or an op (or for a tuple, a tuple of them) to
        replace it, or `gk.DELETE`.
        """

    def before_blocks(self, sym: Sym, op: Op) -> Any:
        """Called first for an op with blocks: `op` has the new operands and the old blocks.

        Return None to go on, or what `transform` would return, and the blocks are left out.
        """

    def transform_block(self, block: Block, inputs: Sequence[Sym]) -> Any:
        """Emit the new form of an old block on the new `inputs`, and return its results."""
        return self.inline(block, *inputs)

    def input_type(self, sym: Sym) -> Type:
        """The type that one of the program's inputs is to have."""
        return sym.type

    # ---- Tools for hooks ----

    def __getitem__(self, old: Sym) -> Sym:
        """The new symbol for an old one."""
        return self._new[old]

    def substitute(self, old: Sym, new: Any) -> None:
        """Make `new` stand for `old` from here on, with no checks and no copy."""
        if isinstance(new, tuple):
            self._new.pop(old, None)
            self._new.tuples[old] = new
        else:
            self._new[old] = new = as_sym(new)
            self._origins[new] = old

    def origin(self, new: Sym) -> Sym | None:
        """The old symbol that `new` mirrors, replaces, or was emitted for. It outlasts the run."""
        return self._origins.get(new)

    def mirror(self, sym: Sym, op: Op | None = None) -> Sym:
        """Emit the old statement `sym` again, or `op` in its name, and return the new symbol."""
        if op is None:
            op = self.transform_blocks(sym, sym.op.map_inputs(self._new.__getitem__))
        new = self._new[sym] = mirror(sym, op)
        self._origins[new] = sym
        return new

    def keep(self, sym: Sym) -> Sym:
        """Emit the old statement `sym` as it is, with no hook called for anything in its blocks."""
        copies = {used: self._new[used] for used in sym.op.uses}
        copy_statements([sym], copies)
        self.substitute(sym, copies[sym])
        return copies[sym]

    def inline(self, source: Block | Program, *inputs: Any) -> Any:
        """Emit a block on these inputs, and return the tuple of its results.

        An old block goes through the hooks, and a new one is copied. Another program is copied too,
        and gives what calling it returns.
        """
        if isinstance(source, Program):
            return inline(source, *inputs)
        if source.scope.owner is self._builder.token:
            return copy_block(source, inputs, {})
        if len(inputs) != len(source.inputs):
            raise PassError(f"the block takes {len(source.inputs)} inputs, not {len(inputs)}")
        self._new.update(zip(source.inputs, map(as_sym, inputs)))
        self.transform_statements(source.symbols)
        return tuple([self._new[sym] for sym in source.results])

    def transform_statements(self, symbols: Iterable[Sym]) -> None:
        """Put old statements through the hooks, here and in the order given."""
        builder, new, origins = self._builder, self._new, self._origins
        lookup, outer = new.__getitem__, (self.current, builder.location)
        for sym in symbols:
            self.current, builder.location = sym, sym.location
            op = sym.op
            if type(op) is Project and op.source not in new and op.source in new.tuples:
                if (item := new.tuples[op.source][op.position]) is not DELETE:
                    self._take_over(sym, self._checked(sym, sym.type, item))
                continue
            op, start, emitted = op.map_inputs(lookup), builder.now(), len(builder.symbols)
            if self.retypes and isinstance(op, Invoke):
                op = op.replace(args=as_declared(op.args, prototype_of(op.function).inputs, op))
            result = self.before_blocks(sym, op) if op.blocks else None
            if result is None:
                if op.blocks:
                    op = self.transform_blocks(sym, op)
                result = self.transform(sym, op)
            if result is not None and result is not op:
                self._replace(sym, result, start)
            elif len(builder.symbols) == emitted or not self._is_mirrored(sym, start):
                new[sym] = mirror(sym, op, same_parameters=True)
            if len(builder.symbols) > emitted:
                for made in builder.symbols[emitted:]:
                    origins.setdefault(made, sym)
        self.current, builder.location = outer

    def transform_blocks(self, sym: Sym, op: Op) -> Op:
        """`op`, which has the old blocks of `sym`, with each one transformed."""
        if not op.blocks:
            return op
        if not self.retypes:
            return op.with_blocks([self.new_block(sym, block) for block in op.blocks])
        if isinstance(op, Define):
            body, types = self.new_block(sym, op.body), prototype_of(op.function).results
            cast = self._builder.extend(body, lambda: as_declared(body.results, types, op))
            return op.with_blocks([cast])
        blocks: list[Block] = []
        for block in op.blocks:
            blocks.append(self.new_block(sym, block, input_types(op, blocks)))
        return settle_flows(op.with_blocks(blocks), follow_results)

    def new_block(
        self,
        owner: Sym,
        block: Block,
        types: Mapping[int, Type] | None = None,
        build: Callable[[Sequence[Sym]], tuple[Sequence[Sym], Any]] | None = None,
    ) -> Block:
        """Transform one block of the old statement `owner`, with other `types` for some inputs.

        `build` takes the place of `transform_block`: it gets the new inputs, and returns those to
        keep and the results.
        """
        builder = self._builder

        def fill() -> tuple[Sequence[Sym], Any]:
            if owner.op.repeats(block):  # The next iteration sees what this one writes.
                builder.history.record(self._written_in(owner, block), builder.scope.time)
            inputs = mirror_inputs(block, types or {})
            self._origins.update(zip(inputs, block.inputs))
            return build(inputs) if build else (inputs, self._results(block, inputs))

        self.enclosing.append(owner)
        transformed = builder.block(fill, unknown_writes=False)
        self.enclosing.pop()
        return transformed

    @property
    def emitted(self) -> list[Sym]:
        """The statements of the new block so far. Remove those that turn out to have no user."""
        return self._builder.symbols

    def add_input(self, type: Type, name: str = "") -> Sym:
        """A new last input of the program, which overlaps no other."""
        sym = self._builder.program_input(type, name)
        self._inputs.append(sym)
        return sym

    def add_result(self, value: Any) -> None:
        """Have the program return one more value, after the others."""
        self._extra_results.append(as_sym(value))

    def can_share(self, old: Sym, existing: Sym) -> bool:
        """Whether nobody could tell if the new value of `old` were `existing` and not a copy."""
        if not old.type.mutable:
            return True
        aliases, history = self.program.aliases, self.program.history
        own = aliases.roots(old)
        if history.written(own) or not own.isdisjoint(self.program.escaping):
            return False
        for root in self._builder.history.aliases.roots(existing):
            if root is ANYWHERE:  # A carried array: ask about the one that it mirrors.
                root = existing
            origin = self._origins.get(root)
            if origin is None or history.written(aliases.roots(origin), after=old.time):
                return False
        return True

    # ---- The machinery ----

    def run(self, program: Program) -> Program:
        if self.retypes and isinstance(program, Program):  # Each call may then take other types.
            program = with_only_recursion(program)
        return super().run(program)  # type: ignore[no-any-return]

    def process(self, program: Program) -> Program:
        self.enclosing = []
        self._new = _Substitution()
        self._extra_results: list[Sym] = []
        self._began: dict[Sym, int] = {}
        with Builder() as self._builder:
            types = dict(enumerate(map(self.input_type, program.inputs)))
            inputs = mirror_inputs(program.body, types)
            self._inputs = list(inputs)
            self._origins = dict(zip(inputs, program.inputs))
            self._new.update(renamed := dict(zip(program.inputs, inputs)))
            overlaps = [(renamed[a], renamed[b]) for a, b in program.overlaps]
            self._builder.declare_inputs(inputs, overlaps)
            body = self._builder.finish((), self._results(program.body, inputs))
            body = self._builder.finish(self._inputs, [*body.results, *self._extra_results])
        return linked(program.with_body(body, renamed, len(self._extra_results)), self._builder)

    def _written_in(self, owner: Sym, block: Block) -> Roots:
        """The new memory that an old loop writes. What may have been a view may now be its own."""
        aliases = self.program.aliases
        written = aliases.footprint(owner).writes
        views = [x for x in owner.op.uses if overlap(aliases.roots(x), written)] if written else []
        earlier = (x for x in (*written, *views) if x.time < block.scope.time and x in self._new)
        return self._builder.history.aliases.all_roots(map(self._new.__getitem__, earlier))

    def _results(self, block: Block, inputs: Sequence[Sym]) -> Any:
        results = self.transform_block(block, inputs)
        if results is None and block.results:
            raise PassError("transform_block returned None; return the results of self.inline")
        return results

    def _is_mirrored(self, old: Sym, start: int) -> bool:
        """Whether the hook has emitted `old` itself, which must then not run a second time."""
        new = self._new.get(old)
        if new is None or new.scope is not self._builder.scope:
            return False
        return new.time > start and new.id == old.id

    def _replace(self, old: Sym, value: Any, start: int) -> None:
        """Make `value` stand for `old`. Symbols younger than `start` were emitted for it."""
        self._began[old] = start
        if type(value) is Sym and value.type is old.type and not old.type.mutable:
            self._take_over(old, self._builder.require_visible(value))
        elif value is DELETE:
            self._new.pop(old, None)
        elif isinstance(value, tuple | list) and isinstance(old.type, TupleType):
            self.substitute(old, self._items(old, old.type.items, value, start))
        else:
            new = self._checked(old, old.type, value)
            if isinstance(new.type, Array):
                new = self._kept_apart(old, [old], new, start)
            elif isinstance(old.type, TupleType) and isinstance(new.op, MakeTuple):
                items = self._items(old, old.type.items, new.op.items, start)
                new = new if items == tuple(new.op.items) else as_sym(items)
            self._take_over(old, new)

    def _take_over(self, old: Sym, new: Sym) -> None:
        if new.id == new.time and new.scope is self._builder.scope and new not in self._origins:
            new.inherit(old)
        elif old.metadata and self._was_emitted_for(old, new):
            new.inherit_metadata(old)
        self._new[old] = new

    def _was_emitted_for(self, old: Sym, new: Sym) -> bool:
        """Whether `new` came of `old`, or of the statement that `old` is an item of."""
        maker = old.op.source if isinstance(old.op, Project) else old
        return new.time > self._began.get(maker, new.time)

    def _checked(self, old: Sym, type: Type, value: Any) -> Sym:
        """`value` as a symbol that can stand for `old`, or for an item of it, of this type."""
        new = self._builder.require_visible(as_replacement(value, type))
        if not self.retypes and type is not unit and not refines(new.type, type):
            what = old if type is old.type else f"an item of {old}"
            raise PassError(
                f"{what} is {type}, but was replaced by a value of type {new.type}; "
                "cast it, or set retypes = True"
            )
        return new

    def _items(
        self, old: Sym, types: Sequence[Type], values: Sequence[Any], start: int
    ) -> tuple[Any, ...]:
        if len(values) != len(types):
            raise PassError(f"{old} is {old.type}, but was replaced by {len(values)} values")
        sources = {flow.output: flow.sources(old.op) for flow in old.op.flows() or ()}
        items = list(values)
        for position, type in enumerate(types):
            if items[position] is not DELETE:
                new = self._checked(old, type, items[position])
                if isinstance(new.type, Array):
                    new = self._kept_apart(old, sources.get(position, [old]), new, start)
                items[position] = new
        return tuple(items)

    def _kept_apart(self, old: Sym, sources: Sequence[Sym], new: Sym, start: int) -> Sym:
        """`new`, or a copy if it brings in memory that the value from `sources` did not have."""
        before, after = self.program.aliases, self._builder.history.aliases
        roots, own = after.roots(new), before.all_roots(sources)
        if not own or not any(root is ANYWHERE or root.time < start for root in roots):
            return new
        begins = min((block.scope.time for block in old.op.blocks), default=old.time)
        if not all(begins <= root.time <= old.time for root in own):  # It is not a new array.
            if any(root.op is INPUT for root in own):
                return new
            bases = [self._new.get(x) for x in old.op.uses if overlap(before.roots(x), own)]
            if any(base is None or overlap(after.roots(base), roots) for base in bases):
                return new
        return new if self.can_share(old, new) else emit(Copy(new))


def as_replacement(value: Any, type: Type) -> Sym:
    """An op is emitted, and a Python number takes `type` if it would in NumPy's arithmetic."""
    if isinstance(value, Sym):
        return as_sym(value)
    if isinstance(value, Op):
        return emit(value)
    if isinstance(type, Scalar) and not type.weak and isinstance(value, int | float | complex):
        fits = value.__class__ in WEAK_TYPES and np.result_type(type.dtype, value) == type.dtype
        value = type.dtype.type(value) if fits else value
    return as_sym(value)
