"""Remove the functions that nothing calls, and the parameters that nothing uses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphkit import Block, Op, PlannedTransformer, Program, Sym, ops
from graphkit.kit import callees_of, needed


class PruneFunctions(PlannedTransformer):
    """A parameter that is only passed on to unused ones is unused too.

    def f(n, log):                 ->    def f(n):
        return f(n - 1, log) + 1             return f(n - 1) + 1
    """

    def plan(self, program: Program) -> dict[Sym, list[int]] | None:
        """For each function that stays, the positions of the parameters that do."""
        bodies = {op.function: op.body for _, op in program.body if isinstance(op, ops.Define)}
        called = needed(
            callees_of(program.body), lambda x: callees_of(bodies[x]) if x in bodies else ()
        )
        used = _used_parameters({x: body for x, body in bodies.items() if x in called})
        kept = {
            x: [at for at, y in enumerate(bodies[x].inputs) if y in used]
            for x in called & bodies.keys()
        }
        if all(x in kept and len(kept[x]) == len(body.inputs) for x, body in bodies.items()):
            return None
        return {x: kept.get(x) for x in bodies}  # type: ignore[misc]

    def before_blocks(self, sym: Sym, op: Op) -> Any:
        if not isinstance(op, ops.Define):
            return None
        old, kept = op.body, self.planned[sym.op.inputs[0]]

        def build(inputs: Sequence[Sym]) -> tuple[list[Sym], Any]:
            return [inputs[at] for at in kept], self.inline(old, *inputs)

        return self.mirror(sym, op.replace(body=self.new_block(sym, old, build=build)))

    def transform_statements(self, symbols: Any) -> None:
        def is_dropped(sym: Sym) -> bool:
            function = sym.op.function if isinstance(sym.op, ops.Define) else sym
            return self.planned.get(function, ()) is None

        super().transform_statements([sym for sym in symbols if not is_dropped(sym)])

    def transform(self, sym: Sym, op: Op) -> Any:
        if isinstance(op, ops.Function):
            inputs = tuple(op.type.inputs[at] for at in self.planned[sym])
            new = self.mirror(sym, op.replace(type=ops.Prototype(inputs, op.type.results)))
            new.metadata = None  # What is known of its parameters goes by their positions.
        elif (
            isinstance(op, ops.Invoke) and (kept := self.planned.get(sym.op.inputs[0])) is not None
        ):
            self.mirror(sym, op.replace(args=[op.args[at] for at in kept]))


def _used_parameters(bodies: dict[Sym, Block]) -> set[Sym]:
    used: list[Sym] = []
    passed: dict[Sym, list[Sym]] = {}  # For each parameter, the arguments that it is given.
    for body in bodies.values():
        used += body.results
        for _, op in body.walk():
            used += (x for block in op.blocks for x in block.results)
            if isinstance(op, ops.Invoke) and op.function in bodies:
                for arg, parameter in zip(op.args, bodies[op.function].inputs):
                    passed.setdefault(parameter, []).append(arg)
            else:
                used += op.inputs
    return needed(used, lambda sym: passed.get(sym, ()))
