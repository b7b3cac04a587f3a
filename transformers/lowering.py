"""Replace ops by their lowerings."""

from __future__ import annotations

from typing import Any

from graphkit import Op, PassError, PlannedTransformer, Program, Sym, VerificationError, emit
from graphkit.kit import emit_failure
from graphkit.ops import Undefined

_MAX_DEPTH = 32


class Lower(PlannedTransformer):
    """Call `lower` on each op that defines it, and again on what that emits.

    y = Softplus(x)    ->    y = np.log1p(np.exp(x))
    """

    def plan(self, program: Program) -> bool:
        return any(type(op).lower is not Op.lower for _, op in program.walk())

    def process(self, program: Program) -> Program:
        for _ in range(_MAX_DEPTH):
            before = self.hits.total()
            self.program = program = super().process(program)
            if self.hits.total() == before:
                return program
        raise PassError(f"these ops keep lowering to themselves: {', '.join(self.hits)}")

    def transform(self, sym: Sym, op: Op) -> Any:
        start = len(self.emitted)
        try:
            lowered = op.lower()
        except VerificationError as error:
            if error.at_run_time is None:
                raise
            emit_failure(error.at_run_time)  # More static operands show that it must fail.
            lowered = emit(Undefined(sym.type))
        if lowered is NotImplemented:
            return None
        self.hits[type(op).__name__] += 1
        _pass_on(sym, self.emitted[start:], is_value=isinstance(lowered, Sym | Op))
        return () if lowered is None else lowered


def _pass_on(old: Sym, emitted: list[Sym], is_value: bool) -> None:
    """Have the last loop or branch, or else the last effect, stand for a lowered statement.

    The id and the name go to the value that replaces it, if there is one.
    """
    with_blocks = [x for x in emitted if x.op.blocks and old.op.blocks]
    with_effects = [x for x in emitted if x.op.has_writes or x.op.observable or x.op.blocks]
    for heir in (with_blocks or ([] if is_value else with_effects))[-1:]:
        if is_value or heir.id != heir.time:
            heir.inherit_metadata(old)
        else:
            heir.inherit(old)
