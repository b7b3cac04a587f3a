"""The clean-up that runs between other passes.

One sweep folds, applies the identities and merges, each seeing the others' results as it goes, and
`DeadCode` follows. They run again only if the sweep emitted statements that it has not looked at.
"""

from __future__ import annotations

from typing import Any

from graphkit.ir import Op, Program, Sym
from graphkit.ops import Const
from graphkit.passes import Pass
from graphkit.transformers.algebra import fold_affine, identities
from graphkit.transformers.carried_values import CarriedValues
from graphkit.transformers.common_subexpressions import CommonSubexpressions
from graphkit.transformers.constant_folding import folded
from graphkit.transformers.dead_code import DeadCode

_MAX_SWEEPS = 32


class Simplify(Pass):
    """Fold constants, branches and checks, apply identities, merge, and delete what is unused."""

    def process(self, program: Program) -> Program:
        if Simplify in program.analyses:
            return program
        for _ in range(_MAX_SWEEPS):
            sweep, dead_code = _Sweep(), DeadCode()
            program = dead_code.run(sweep.run(program))
            self.hits += sweep.hits + dead_code.hits
            if sweep.settled:
                program.analyses[Simplify] = True  # A later run has nothing to do.
                break
        return program


class _Sweep(CarriedValues, CommonSubexpressions):
    def __init__(self) -> None:
        self.name, self.settled, self.rules = "Simplify", True, identities()

    def transform(self, sym: Sym, op: Op) -> Any:
        if op.blocks:
            value = self._simpler(sym, op)
            if value is None:
                value = CarriedValues.transform(self, sym, op)
            self.settled = self.settled and value is None
            return value
        value = self._simpler(sym, op) if op.inputs else None
        if value is None:
            return CommonSubexpressions.transform(self, sym, op)
        if self._is_fresh(value):
            value = self._follow(sym, op, value)
        if isinstance(value, Sym | tuple | list):
            return value
        return CommonSubexpressions.transform(self, sym, Const(value))

    def _simpler(self, sym: Sym, op: Op) -> Any:
        if (value := folded(op, sym.type)) is not None:
            self.hits["folded"] += 1
            return value
        for rule in self.rules.candidates(op):
            if (match := rule.pattern.match(sym, op)) is not None:
                self.hits[rule.name] += 1
                return rule.replace(match)
        if (value := fold_affine(op)) is not None:
            self.hits["affine"] += 1
        return value

    def _is_fresh(self, value: Any) -> bool:
        if isinstance(value, tuple | list):
            return any(map(self._is_fresh, value))
        return isinstance(value, Sym) and self.origin(value) is None

    def _follow(self, sym: Sym, op: Op, value: Any) -> Any:
        """Simplify a replacement again at once: a size may be handed up a long chain of arrays."""
        self.settled = False
        for _ in range(sym.time - self.program.body.scope.time + _MAX_SWEEPS):
            if not isinstance(value, Sym) or not self._is_fresh(value) or not _is_pure(value.op):
                break
            simpler = self.earlier(sym, value.op)
            if simpler is None and (simpler := self._simpler(sym, value.op)) is None:
                break
            value = simpler
        if (
            isinstance(value, Sym)
            and not sym.type.mutable
            and _is_pure(op)
            and not op.effects().reads
        ):
            self.remember(op, value)
        return value


def _is_pure(op: Op) -> bool:
    return not (op.blocks or op.has_writes or op.observable)
