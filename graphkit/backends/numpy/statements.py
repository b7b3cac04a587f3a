"""Printing blocks as Python statements.

A value that is used once, on the same source line, is written inside its user, as a person would
write it. Until then it is *pending*; anything that writes first gives the pending ones variables.
"""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from graphkit import ops
from graphkit.analyzers.liveness import Liveness
from graphkit.backends.numpy.direct_calls import checked, direct_call, type_test
from graphkit.backends.numpy.expressions import Statement, print_op, tree
from graphkit.backends.numpy.names import TRACEBACK_ONLY, Names, comment
from graphkit.ir import Array, Block, Location, Op, Program, Sym, TupleType, unit
from graphkit.passes.base import analyze
from graphkit.passes.uses import Uses

_LONGEST_INLINE = 160
_SMALLEST_FREED = 4096
_SMALLEST_REUSED = 32_768  # From here NumPy computes in the memory of an operand that has no name.


class BlockPrinter:
    """Prints one function's body. `buffers` names the `out=` of some statements."""

    def __init__(
        self, names: Names, program: Program, buffers: Mapping[Sym, str], direct: Mapping[Sym, Sym]
    ) -> None:
        self.names, self.buffers, self.direct = names, buffers, direct
        self.program = program
        self.lines: list[str] = []
        self.depth = 1
        self.location: Location | None = None
        self._heading: Location | None = None
        self.known: dict[Sym, str] = {}
        self.items: dict[Sym, Sequence[str]] = {}  # The variables that hold a tuple's items.
        self.pending: dict[Sym, str] = {}
        self.uses: Uses = analyze(program, Uses)
        self.liveness: Liveness = analyze(program, Liveness)
        self.variables: set[Sym] = set()
        self._dying: list[Sym] = []  # The values whose last user is being printed.

    # ---- Operands ----

    def use(self, value: Sym | Block) -> str:
        if isinstance(value, Block):
            return self._function(value)
        return self.pending.pop(value) if value in self.pending else self.variable(value)

    def variable(self, sym: Sym) -> str:
        if sym in self.pending:
            self._settle(sym)
        if isinstance(sym.op, ops.Const):
            return self.names.literal(sym.op.value)
        if sym in self.items:
            return f"({''.join(f'{item}, ' for item in self.items[sym])})"
        return "()" if sym.type is unit else self.known.get(sym) or self.names[sym]

    def _settle(self, sym: Sym) -> None:
        self._write(f"{self.names[sym]} = {self.pending.pop(sym)}", sym.location)
        self.variables.add(sym)

    def _settle_all(self) -> None:
        for sym in list(self.pending):
            self._settle(sym)

    def _write(self, text: str, location: Location | None) -> None:
        indent = "    " * self.depth
        if location is not None:
            if location != self._heading:
                self._heading = location
                self.lines.append(f"{indent}# {comment(location)}")
            text += TRACEBACK_ONLY + comment(location)
        self.lines.append(indent + text)

    def line(self, text: str) -> None:
        """Add a line that may write or branch, after the pending values."""
        self._settle_all()
        self._write(text, None if text.startswith(("else:", "#")) else self.location)

    @contextlib.contextmanager
    def indented(self, header: str) -> Iterator[None]:
        self.line(header)
        self.depth += 1
        start, location = len(self.lines), self.location
        yield
        if all(line.lstrip().startswith("#") for line in self.lines[start:]):
            self._write("pass", None)
        self.depth, self.location = self.depth - 1, location

    def assign(self, targets: Sequence[str], values: Sequence[Sym]) -> None:
        texts = map(self._assigned, targets, values)
        pairs = [(x, text) for x, text in zip(targets, texts) if x != text]
        while pairs:  # One at a time is faster, where no other value needs the old one.
            (target, _), rest = pairs[0], pairs[1:]
            is_needed = any(re.search(rf"\b{target}\b", text) for _, text in rest)
            together, pairs = (pairs, []) if is_needed else (pairs[:1], rest)
            self.line(" = ".join(", ".join(side) for side in zip(*together)))

    def _assigned(self, target: str, value: Sym) -> str:
        return self.use(value)

    # ---- Statements ----

    def statements(self, block: Block, before: Sym | None = None) -> list[Sym]:
        """Print them, and return the dead values that the block's results are still made from."""
        dead: list[Sym] = []
        deferred = False
        for sym, op in itertools.takewhile(lambda statement: statement[0] is not before, block):
            if not deferred and any(map(self._owns_memory, dead)) and self._starts_afresh(sym):
                self._settle_all()
                self._free(dead)
                dead = []
            self.location = sym.location
            self._dying = [x for x in op.uses if self.liveness.last_user(x) is sym]
            dead += self._dying
            if sym in self.direct:
                deferred = True  # It is printed with its store, and needs its operands until then.
            else:
                self.statement(sym, op)
                deferred &= not isinstance(op, ops.Assign)
            if not self.pending and not deferred:
                self._free(dead)
                dead = []
        return dead

    def _starts_afresh(self, sym: Sym) -> bool:
        """Whether `sym` may allocate, and no array is waiting to be written inside it."""
        makes_array = isinstance(sym.type, Array) and not isinstance(sym.op, ops.View)
        return bool(sym.op.blocks) or (
            makes_array and not any(x.type.mutable for x in self.pending)
        )

    def _is_large(self, sym: Sym) -> bool:
        """Whether `sym` has a variable of its own, with an array that is worth freeing."""
        return sym in self.variables and self._may_be_large(sym)

    @staticmethod
    def _may_be_large(sym: Sym) -> bool:
        types = sym.type.items if isinstance(sym.type, TupleType) else [sym.type]
        sizes = (x.size or _SMALLEST_FREED for x in types if isinstance(x, Array))
        return any(size >= _SMALLEST_FREED for size in sizes)

    def _owns_memory(self, sym: Sym) -> bool:
        return self._is_large(sym) and not isinstance(sym.op, ops.View)

    def _free(self, dead: Iterable[Sym]) -> None:
        """Let go of large temporaries, as the plain function does."""
        if large := [self.variable(sym) for sym in dict.fromkeys(dead) if self._is_large(sym)]:
            self._write(f"del {', '.join(large)}", None)

    def _hold(self, sym: Sym, items: Sequence[str]) -> None:
        """Note the variables with the items of a tuple. Each may belong to one projection."""
        self.items[sym] = items
        self.variables.update(
            x for x in (self._projections(sym) or {}).values() if x not in self.known
        )

    def _projections(self, sym: Sym) -> dict[int, Sym] | None:
        """The one projection of each item in use, or None if the tuple has any other user."""
        found = self._projected(sym)
        return found if len(found) == self.uses.counts[sym] else None

    def _projected(self, sym: Sym) -> dict[int, Sym]:
        return {x.op.position: x for x in self.uses[sym] if type(x.op) is ops.Project}

    def _run_into(self, block: Block, targets: Sequence[str]) -> None:
        """Print a block, and move its results to these variables."""
        dead = self.statements(block)
        self.assign(targets, block.results)
        self._free(
            x for x in (*dead, *block.results) if x.scope is block.scope and x not in block.inputs
        )

    def statement(self, sym: Sym, op: Op) -> None:
        if type(op) in (ops.Const, ops.Function):
            return
        if type(op) is ops.Project and op.source in self.items:
            self.known[sym] = self.items[op.source][op.position]
        elif type(op) is ops.Define:
            self._definition(op)
        elif (call := direct_call(sym, self)) is not None:
            self._call(sym, call)
        elif type(op) is ops.Assign and op.value in self.direct:
            self.line(print_op(op.value, self, self.use(op.array)))
        else:
            self.define(sym, self.expression(sym, self.buffers.get(sym)))

    def _call(self, sym: Sym, call: str) -> None:
        if isinstance(sym.type, Array) and (sym.type.size or 0) >= _SMALLEST_REUSED:
            return self.define(sym, checked(sym, call, self.names))
        if (test := type_test(sym, self.names)) is None:
            return self.define(sym, call)
        self.line(f"{self.names[sym]} = {call}")
        self.variables.add(sym)
        return self.line(test)

    def expression(self, sym: Sym, out: str | None) -> str:
        return print_op(sym, self, out)

    def define(self, sym: Sym, text: str) -> None:
        op = sym.op
        if isinstance(text, Statement) or sym.type is unit:
            self.line(text)
        elif op.observable or op.has_writes or op.blocks or sym in self.buffers:
            self.line(f"{self.names[sym]} = {text}")
            self.variables.add(sym)
        else:
            self.pending[sym] = text
            if not self._has_one_use_nearby(sym) or len(text) > _LONGEST_INLINE:
                self._settle(sym)

    def _has_one_use_nearby(self, sym: Sym) -> bool:
        """As a result of its own block, or as an operand there on the same source line."""
        if self.uses.counts[sym] != 1:
            return False
        user = self.liveness.last_user(sym)
        return user is None or (user.location == sym.location and sym in set(user.op.inputs))

    def _outputs(self, sym: Sym, count: int) -> list[str]:
        """A variable for each item of a tuple, named after its projection."""
        named = {k: self.known.get(x) or self.names[x] for k, x in self._projected(sym).items()}
        return [named.get(k) or self.names.fresh("_") for k in range(count)]

    def _definition(self, op: ops.Define) -> None:
        body = op.body
        parameters = ", ".join(self.names[x] for x in body.inputs)
        with self.indented(f"def {self.names[op.function]}({parameters}):"):
            self.statements(body)
            results = body.results[0] if len(body.results) == 1 else body.results
            self.line(f"return {tree(self, results)}")

    def _function(self, block: Block) -> str:
        name = self.names.fresh("block")
        with self.indented(f"def {name}({', '.join(self.names[x] for x in block.inputs)}):"):
            self.statements(block)
            self.line(f"return {tree(self, block.results)}")
        return name
