"""Remove what no result, argument or observable op depends on.

Mark and sweep: a live statement makes its operands and its enclosing op live, and a live array
makes every write to its memory live. Carried values are marked one by one, so a dead cycle around
a loop goes too.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from graphkit import DELETE, Block, Flow, Op, PlannedTransformer, Program, Sym, TupleType, emit
from graphkit.ops import Define, Dim, Project
from graphkit.transformers.subroutines.pruning import PruneFunctions


class _Marker:
    def __init__(self, program: Program) -> None:
        self.aliases = program.aliases
        self.parent: dict[Sym, Sym] = {}
        self.writers: defaultdict[Sym, list[Sym]] = defaultdict(list)
        self.flow_into: dict[Any, tuple[Sym, Flow]] = {}  # By block input, or by (op, output).
        self.owners: list[Sym] = []
        self.live: set[Sym] = set()
        self.live_flows: set[tuple[Sym, Flow]] = set()
        self.pending = [*program.inputs]
        self._index(program.body, None)
        self._use(program.results)
        while self.pending:
            sym = self.pending.pop()
            if sym not in self.live:
                self.live.add(sym)
                self._mark(sym)

    def _index(self, block: Block, owner: Sym | None) -> None:
        for sym in block.symbols:
            op = sym.op
            if owner is not None:
                self.parent[sym] = owner
            if op.observable:
                self.pending.append(sym)
            if op.has_writes:
                for root in self.aliases.all_roots(op.effects().writes):
                    self.writers[root].append(sym)
            if op.blocks:
                self.owners.append(sym)
                for flow in _prunable(op):
                    for key in (*flow.targets(op), (sym, flow.output)):
                        self.flow_into[key] = sym, flow
                for inner in op.blocks:
                    self._index(inner, sym)

    def _use(self, symbols: Sequence[Sym]) -> None:
        self.pending += symbols
        for sym in symbols:
            if sym.op.blocks:  # Its tuple is used whole.
                for flow in _prunable(sym.op):
                    self._mark_flow(sym, flow)

    def _mark_flow(self, owner: Sym, flow: Flow) -> None:
        if (owner, flow) not in self.live_flows:
            self.live_flows.add((owner, flow))
            self._use(flow.sources(owner.op))

    def _mark(self, sym: Sym) -> None:
        op = sym.op
        if sym in self.parent:
            self.pending.append(self.parent[sym])
        if self.writers and sym.type.mutable and not op.blocks:
            for root in self.aliases.roots(sym):
                self.pending += self.writers.pop(root, ())
        key = (op.source, op.position) if type(op) is Project else sym
        if key in self.flow_into:
            self.pending += op.inputs
            self._mark_flow(*self.flow_into[key])
        elif not op.blocks:
            self._use(op.inputs)
        else:
            flows = _prunable(op)
            self.pending += op.body.inputs if isinstance(op, Define) else ()
            operands = {flow.operand for flow in flows}
            results = {place for flow in flows for place in flow.results}
            self._use([x for at, x in enumerate(op.inputs) if at not in operands])
            for b, block in enumerate(op.blocks):
                self._use([x for at, x in enumerate(block.results) if (b, at) not in results])
            if not flows:
                for root in self.aliases.roots(sym):
                    self.pending += self.writers.pop(root, ())


class ContentsNeeded(_Marker):
    """What would be live if the size of an array could be had without the array."""

    def __contains__(self, sym: Sym | None) -> bool:
        return sym in self.live

    def _mark(self, sym: Sym) -> None:
        if not isinstance(sym.op, Dim):
            super()._mark(sym)


def _prunable(op: Op) -> Sequence[Flow]:
    return (op.flows() or ()) if op.variadic_flows else ()


class DeadCode(PlannedTransformer):
    """Delete unused statements, carried values, functions and parameters, and unread writes.

    for i in range(n):    ->    for i in range(n):
        count += 1                  total += a[i]
        total += a[i]           return total
    return total
    """

    _RUN_STATE = (*PlannedTransformer._RUN_STATE, "_marks", "_projected")

    def process(self, program: Program) -> Program:
        program = super().process(program)
        while program.functions and (pruned := PruneFunctions().run(program)) is not program:
            self.hits["pruned functions"] += 1
            self.program = pruned
            program = super().process(pruned)
        return program

    def plan(self, program: Program) -> int:
        self._marks = _Marker(program)
        live = self._marks.live
        self._projected = {(x.op.source, x.op.position) for x in live if isinstance(x.op, Project)}
        deleted = sum(sym not in live for sym, _ in program.walk())
        pruned = sum(len(self._dead_flows(sym)) for sym in self._marks.owners if sym in live)
        self.hits += Counter({"deleted": deleted, "dead carried values": pruned})
        return deleted + pruned

    def transform_statements(self, symbols: Iterable[Sym]) -> None:
        live = self._marks.live
        kept = [sym for sym in symbols if sym in live]
        start = 0
        for position, sym in enumerate(kept):
            if sym.op.blocks and (dead := self._dead_flows(sym)):
                super().transform_statements(kept[start:position])
                self._prune(sym, dead)
                start = position + 1
        super().transform_statements(kept[start:])

    def _dead_flows(self, sym: Sym) -> list[Flow]:
        return [flow for flow in _prunable(sym.op) if (sym, flow) not in self._marks.live_flows]

    def _prune(self, sym: Sym, dead: list[Flow]) -> None:
        op = sym.op
        inputs = {place for flow in dead for place in flow.inputs}
        results = {place for flow in dead for place in flow.results}

        def pruned(b: int, block: Block) -> Block:
            def build(new: Sequence[Sym]) -> tuple[list[Sym], list[Sym]]:
                for pair in zip(block.inputs, new):
                    self.substitute(*pair)
                self.transform_statements(block.symbols)
                return (
                    [x for at, x in enumerate(new) if (b, at) not in inputs],
                    [self[x] for at, x in enumerate(block.results) if (b, at) not in results],
                )

            return self.new_block(sym, block, build=build)

        kept = op.without_inputs({flow.operand for flow in dead}).map_inputs(self.__getitem__)
        new = self.mirror(sym, kept.with_blocks([pruned(*pair) for pair in enumerate(op.blocks)]))
        assert isinstance(sym.type, TupleType)
        outputs = {flow.output for flow in dead}
        items: list[Any] = [DELETE] * len(sym.type.items)
        for position, at in enumerate(at for at in range(len(items)) if at not in outputs):
            # A value that only the loop needs gets no projection, which would be dead in turn.
            if not outputs - {None} or (sym, at) in self._projected:
                items[at] = emit(Project(new, position))
        self.substitute(sym, tuple(items))
