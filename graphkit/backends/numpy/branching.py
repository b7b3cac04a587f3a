"""Printing branches and loops as Python's own, much as a person would write them."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping, Sequence

from graphkit import ops
from graphkit.backends.numpy.expressions import Compound, atom
from graphkit.backends.numpy.idioms import is_choice, item_of_each_turn, last_branch, on_side
from graphkit.backends.numpy.names import TRACEBACK_ONLY, Names
from graphkit.backends.numpy.on_containers import as_get
from graphkit.backends.numpy.statements import BlockPrinter
from graphkit.ir import Block, Op, Program, Sym, constant, index
from graphkit.ir.op import is_standard
from graphkit.ops.containers import Length


class BranchingPrinter(BlockPrinter):
    def __init__(
        self, names: Names, program: Program, buffers: Mapping[Sym, str], direct: Mapping[Sym, Sym]
    ) -> None:
        super().__init__(names, program, buffers, direct)
        self._choices: set[Sym] = set()  # The branches that are printed as expressions.
        self._tests: set[str] = set()  # The variables of which only the truth is read, at once.
        self._iterated: set[Sym] = set()  # The items that a `for` itself reads.

    def statement(self, sym: Sym, op: Op) -> None:
        if sym in self._iterated or (type(op) is ops.Project and op.source in self._choices):
            return
        if isinstance(op, ops.If) and is_standard(op):
            if not self._choose(sym, op):
                self._branch(sym, op)
        elif isinstance(op, ops.For | ops.While) and is_standard(op):
            self._loop(sym, op)
        else:
            super().statement(sym, op)

    def _assigned(self, target: str, value: Sym) -> str:
        return self._test(value) if target in self._tests else self.use(value)

    def _test(self, condition: Sym) -> str:
        test = self.use(condition)
        match condition.op:
            case ops.NotEqual(x, _) if x.type is index:  # As `if x:` was written.
                test = test.removesuffix(" != 0")
                if isinstance(x.op, Length) and (whole := re.fullmatch(r"len\((\w+)\)", test)):
                    return whole[1]
        return test

    def _choose(self, sym: Sym, op: ops.If) -> bool:
        """Print a branch as `a if test else b`, unless a side turns out to need a line."""
        projections = self._projections(sym)
        if not projections or not is_choice(sym, op):
            return False
        before = len(self.lines), dict(self.pending), set(self.variables), self._heading
        if op.condition in self.pending and (text := as_get(op, self)) is not None:
            del self.pending[op.condition]
        else:
            test = self._test(op.condition)
            then, otherwise = map(self._side, op.blocks)
            text = Compound(f"{then} if ({test}) else {otherwise}")
            if len(self.lines) > before[0]:
                count, self.pending, self.variables, self._heading = before
                del self.lines[count:]
                self._choices.difference_update(x for block in op.blocks for x, _ in block.walk())
                self.location = sym.location
                return False
        if projections[0] in self.names:  # It shares a variable, which pending values may read.
            self._settle_all()
        self._choices.add(sym)
        self.define(projections[0], text)
        return True

    def _side(self, block: Block) -> str:
        for sym, op in block:
            self.statement(sym, op)
        (result,) = block.results
        return atom(self, result)

    def _branch(self, sym: Sym, op: ops.If) -> None:
        outputs = self._outputs(sym, len(op.then.results))
        with self.indented(f"if {self._test(op.condition)}:"):
            if _is_one_kernel(op.then):
                self.known.update(zip(op.then.results, outputs))
            self._run_into(op.then, outputs)
        if op.otherwise.symbols or outputs:
            with self.indented("else:"):
                self._run_into(op.otherwise, outputs)
        self._hold(sym, outputs)

    def _loop(self, sym: Sym, op: ops.For | ops.While) -> None:
        carried = [self.names[x] for x in op.carried]
        for variable, result in zip(op.carried, op.body.results):
            self._share_variable(variable, result, op.body)
        going = [] if op.keep_going is None else [self.names.fresh("going")]
        self._tests.update(going)
        breaks = bool(going) and not any(map(self._may_be_large, op.body.defined()))
        entry: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
        if isinstance(op, ops.While) and breaks and constant(op.condition):
            self.assign(carried, op.inits)
            header = "while True:"
        elif isinstance(op, ops.While):
            self.assign(carried + going, [*op.inits, op.condition])
            header = "while True:" if breaks else f"while {going[0]}:"
            entry = self.indented(f"if {going[0]}:") if breaks else entry
        else:
            self.assign(carried, op.inits)
            start, stop, step = map(self.use, (op.start, op.stop, op.step))
            bounds = (
                [start, stop, step] if step != "1" else [stop] if start == "0" else [start, stop]
            )
            header = f"for {self.names[op.iterator]} in range({', '.join(bounds)}):"
            if (item := item_of_each_turn(sym, self.program)) is not None:
                self._iterated.add(item)
                header = f"for {self.names[item]} in {self.variable(item.op.inputs[0])}:"
        moved = [x for x in op.inits if x in self._dying and x not in op.body.captured]
        self._free(moved)
        self.variables.difference_update(moved)
        self.variables.update(op.carried)
        with entry, self.indented(header):
            if breaks:
                self._turn(op.body, carried + going, op.body.results)
            else:
                self._run_into(op.body, carried + going)
                if going and isinstance(op, ops.For):
                    self._break_unless(going[0])
        self._hold(sym, carried)
        if (projections := self._projections(sym)) is not None:
            self._free(x for k, x in enumerate(op.carried) if k not in projections)

    def _turn(self, block: Block, targets: Sequence[str], values: Sequence[Sym]) -> None:
        """Print a loop's body, or the side of a branch that ends it, with a `break` for each exit.

        The last of the values says whether the loop goes on. No array in it needs to be freed.
        """
        going = values[-1]
        branch = last_branch(block, going)
        self.statements(block, before=branch)
        if branch is None:
            for sym in list(self.pending):  # The branch had one use of it, for any number here.
                if sum(sym is value for value in values) != 1:
                    self._settle(sym)
            known = constant(going)
            self.assign(targets, values if known is None else values[:-1])
            if known is None:
                self._break_unless(targets[-1])
            elif not known:
                self.line("break")
            return
        self.location = branch.location
        headers = f"if {self._test(branch.op.inputs[0])}:", "else:"
        for header, side in zip(headers, branch.op.blocks):
            with self.indented(header):
                self._turn(side, targets, [on_side(x, branch, side) for x in values])

    def _break_unless(self, going: str) -> None:
        """If the last line has only just set the flag, test its value in its place."""
        code, mark, place = self.lines[-1].partition(TRACEBACK_ONLY)
        indent, is_set, value = code.partition(f"{going} = ")
        if not is_set or indent != "    " * self.depth:
            return self.line(f"if not {going}: break")
        self.lines[-1] = f"{indent}if not ({value}): break{mark}{place}"
        return None

    def _share_variable(self, carried: Sym, value: Sym, body: Block) -> None:
        """Have the branch or loop that makes a carried scalar's next value assign to it."""
        source = value.op.source if type(value.op) is ops.Project else None
        if source is None or value.type.mutable or source.scope is not body.scope:
            return
        op, position = source.op, value.op.position  # type: ignore[attr-defined]
        if (
            type(op) not in (ops.If, ops.For, ops.While)
            or self.liveness.until(carried) > source.time
        ):
            return
        if value in self.names or self._projections(source) is None:
            return
        if isinstance(op, ops.For | ops.While):
            bounds = op.inputs[: len(op.inputs) - len(op.inits)]
            if carried in {*op.body.captured, *bounds} or op.carried[position] in self.names:
                return
            self.names.share(op.carried[position], carried)
        self.names.share(value, carried)


def _is_one_kernel(block: Block) -> bool:
    """Whether it only calls a fused kernel, whose results can then go straight to its own."""
    made = [sym for sym, op in block if not isinstance(op, ops.Const | ops.Project)]
    if len(made) != 1 or not isinstance(made[0].op, ops.Fused):
        return False
    items = {x for x, op in block if isinstance(op, ops.Project) and op.source is made[0]}
    return len(items.intersection(block.results)) == len(block.results)
