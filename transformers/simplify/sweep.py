"""The clean-up that runs between other passes.

One sweep folds, applies the identities and merges, each seeing the others' results as it goes, and
`DeadCode` follows. They run again only if the sweep emitted statements that it has not looked at,
or if a carried value then turns out to be a constant.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from graphkit import Array, Block, Op, Pass, Program, Rewriter, Sym, emit, index
from graphkit.ops import Const, Copy, Creation, Dim, Elementwise
from graphkit.transformers.copy_elision import layout_shows
from graphkit.transformers.simplify.carried_values import CarriedValues
from graphkit.transformers.simplify.common_subexpressions import CommonSubexpressions
from graphkit.transformers.simplify.constant_folding import folded
from graphkit.transformers.simplify.dead_code import ContentsNeeded, DeadCode
from graphkit.transformers.simplify.identities import fold_affine, identities
from graphkit.transformers.simplify.propagation import PropagateConstants

_MAX_SWEEPS = 32


class Simplify(Pass):
    """Fold constants, branches and checks, apply identities, merge, and delete what is unused.

    k = (i + 3) * 4 - i * 4    ->    return x + 12
    return -(-x) * 1 + k
    """

    def process(self, program: Program) -> Program:
        if Simplify in program.analyses:
            return program
        for _ in range(_MAX_SWEEPS):
            sweep, dead_code = _Sweep(), DeadCode()
            program = sweep.run(program)
            self.hits += sweep.hits
            if sweep.has_effects:
                program = dead_code.run(program)
                self.hits += dead_code.hits
            if sweep.settled and sweep.has_effects:
                propagation, before = PropagateConstants(), program
                program = propagation.run(program)
                self.hits += propagation.hits
                sweep.settled = program is before
            if sweep.settled:
                program.analyses[Simplify] = True  # A later run has nothing to do.
                break
        return program


class _Sweep(CarriedValues, CommonSubexpressions, Rewriter):
    def __init__(self) -> None:
        self.name, self.rules = "Simplify", identities()
        self.settled = True
        self.has_effects = False
        """Whether there are blocks or writes, of which only `DeadCode` can tell if they matter."""

    def process(self, program: Program) -> Program:
        return self.sweep(program)

    def transform(self, sym: Sym, op: Op) -> Any:
        value = self._simpler(sym, op)
        if op.blocks:
            value = CarriedValues.transform(self, sym, op) if value is None else value
            self.settled = self.settled and value is None
            return value
        if value is None:
            return CommonSubexpressions.transform(self, sym, op)
        if self._is_fresh(value):
            value = self._follow(sym, op, value)
        if isinstance(value, Sym | tuple | list | np.ndarray):
            return value
        earlier = CommonSubexpressions.transform(self, sym, Const(value))
        return value if earlier is None else earlier

    def transform_block(self, block: Block, inputs: Sequence[Sym]) -> Any:
        """Take back what was emitted and not used, which saves building the program again."""
        results = super().transform_block(block, inputs)
        self.emitted[:] = self._needed(self.emitted, results)
        return results

    def transform_statements(self, symbols: Iterable[Sym]) -> None:
        if symbols is self.program.body.symbols:
            symbols = self._needed(self.program.body.symbols, self.program.results)
        super().transform_statements(symbols)

    def _needed(self, symbols: Sequence[Sym], results: Sequence[Sym]) -> list[Sym]:
        used, kept = set(results), []
        for sym in reversed(symbols):
            if not _is_pure(sym.op):
                self.has_effects = True
            elif sym not in used:
                continue
            used.update(sym.op.uses)
            kept.append(sym)
        if len(kept) < len(symbols):
            self.hits["deleted"] += len(symbols) - len(kept)
        return kept[::-1]

    def _simpler(self, sym: Sym, op: Op) -> Any:
        if isinstance(op, Dim) and self._only_checks_its_shape(op.array):
            return op.array.numeric.shape[op.axis]
        if (value := folded(op, sym.type)) is not None:
            self.hits["folded"] += 1
            return value
        if (value := self.rewritten(sym, op)) is not None:
            if isinstance(value.op, Const) and self._is_fresh(value):
                return value.op.value
            return self._dense(sym, value) if type(sym.type) is Array else value
        if sym.type is index and (value := fold_affine(op)) is not None:
            self.hits["affine"] += 1
        return value

    def _only_checks_its_shape(self, array: Sym) -> bool:
        """Whether going around it would lose an error, as in `len(np.zeros(-3))`."""
        if not isinstance(array.op, Creation):
            return False
        if all(isinstance(size.op, Dim) for size in array.op.shape if isinstance(size, Sym)):
            return False
        return self.origin(array) not in self.analysis(ContentsNeeded)

    def _dense(self, sym: Sym, array: Sym) -> Sym:
        """An identity's operand may be strided, unlike the new array that it stands in for."""
        is_dense = isinstance(array.op, Elementwise | Creation | Copy)
        return array if is_dense or not layout_shows(self.program, sym) else emit(Copy(array))

    def _is_fresh(self, value: Any) -> bool:
        if isinstance(value, Sym):
            return self.origin(value) is None
        return isinstance(value, tuple | list) and any(map(self._is_fresh, value))

    def _follow(self, sym: Sym, op: Op, value: Any) -> Any:
        """Simplify a replacement again at once: a size may be handed up a long chain of arrays."""
        self.settled = False
        if not _is_pure(op):
            return value
        if not sym.type.mutable and not op.effects().reads:
            earlier = CommonSubexpressions.transform(self, sym, op)  # The next walk stops here.
            if earlier is not None:
                return earlier
        for _ in range(sym.time - self.program.body.scope.time + _MAX_SWEEPS):
            if not isinstance(value, Sym) or not self._is_fresh(value) or not _is_pure(value.op):
                break
            simpler = self.earlier(sym, value.op)
            if simpler is None and (simpler := self._simpler(sym, value.op)) is None:
                break
            value = simpler
        return value


def _is_pure(op: Op) -> bool:
    return not (op.blocks or op.has_writes or op.observable)
