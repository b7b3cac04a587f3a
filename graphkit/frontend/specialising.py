"""Specialising a program on a value that staging needs, such as an axis or a flag.

The value is worked out from the example arguments. A copy of its computation goes to the very
start of the program, with a check that it still comes out the same.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from graphkit.ir import GuardError, Scalar, Sym, UnsupportedError, as_sym, constant, emit
from graphkit.ir.builder import Builder
from graphkit.ir.core import Check, Dim, Project
from graphkit.ir.op import INPUT
from graphkit.ops import If


class NeedsValueError(UnsupportedError):
    """Staging needs a value that depends on data. Unrolling a loop may still supply it."""


class GrowthError(UnsupportedError):
    """A list or dict changes in a block. Unrolling a loop or deciding a branch may remove that."""


def _is_exactly(sym: Any, value: Any) -> Any:
    """Whether `sym` is the number `value`. `==` takes -0.0 for 0.0, and no NaN for itself."""
    if isinstance(value, complex | np.complexfloating):
        return _is_exactly(sym.real, value.real) & _is_exactly(sym.imag, value.imag)
    same = sym == value if value == value else sym != sym
    if isinstance(value, float | np.floating) and (value == 0 or value != value):
        return same & (np.signbit(sym) == np.signbit(value))
    return same


def _comes_from_a_block(sym: Sym) -> bool:
    sources = [sym]
    for source in sources:
        sources += {x for x in source.op.inputs if isinstance(x.type, Scalar)}.difference(sources)
    return any(isinstance(x.op, Project) for x in sources)


class Specialisations:
    def __init__(self, builder: Builder, examples: dict[Sym, Any]) -> None:
        self.builder, self.examples = builder, examples
        self.root = builder.scope
        self.prologue: list[Sym] = []
        self._values: dict[Sym, Any] = {}
        self._sources: dict[Sym, Sym] = {}
        self._copies: dict[Sym, Sym] = {}
        self._guarded: set[Sym] = set()

    def specialise(self, sym: Sym) -> Any:
        if constant(sym) is not None:
            return constant(sym)
        order = self._evaluate(sym)
        builder = self.builder
        place = builder.scope, builder.symbols
        builder.scope, builder.symbols = self.root, self.prologue
        try:
            for step in order:
                if step in self._sources:
                    self._copies[step] = self._copies[self._sources[step]]
                elif step.op is INPUT:
                    self._copies[step] = step
                else:
                    if step.op.may_fail():  # It must not fail for arguments that never reach it.
                        for operand in step.op.inputs:
                            self._guard(operand)
                    self._copies[step] = emit(step.op.map_inputs(self._copies.__getitem__))
            self._guard(sym)
        finally:
            builder.scope, builder.symbols = place
        return self._values[sym]

    def peek(self, value: Any) -> Any:
        """What a number is for the example arguments, with no guard, or None if data decides."""
        if not isinstance(value, Sym):
            return value
        if _comes_from_a_block(value):
            return None  # Asking which side of a branch gives it would guard on that.
        try:
            self._evaluate(value)
        except NeedsValueError:
            return None
        return self._values[value]

    def _guard(self, sym: Sym) -> None:
        if sym not in self._guarded and constant(sym) is None:
            self._guarded.add(sym)
            value = self._values[sym]
            message = f"the program was staged for {sym.name or 'a value of'} = {value}"
            emit(Check(_is_exactly(self._copies[sym], value), message, GuardError))

    def _evaluate(self, target: Sym) -> list[Sym]:
        """Find the value of `target`, and return what it takes that has no copy yet, in order."""
        order: dict[Sym, None] = {}
        pending = [target]
        while pending:
            sym = pending[-1]
            op = sym.op
            if sym in self._copies or sym in order:
                pending.pop()
                continue
            if isinstance(op, Dim) and op.array.op is not INPUT and sym not in self._sources:
                size = op.simplify()
                if size is not None:
                    self._sources[sym] = as_sym(size)
            if isinstance(op, Project) and isinstance(branch := op.source.op, If):
                taken = branch.then if self.specialise(branch.condition) else branch.otherwise
                self._sources[sym] = taken.results[op.position]
            needs = [self._sources[sym]] if sym in self._sources else op.inputs
            readable = isinstance(op, Dim) or all(isinstance(x.type, Scalar) for x in (sym, *needs))
            readable &= not op._lowers_first  # Its `evaluate` is that of the op that it overrides.
            if not (sym in self.examples if op is INPUT else readable and not op.observable):
                raise self._unknown(target)
            if missing := [x for x in needs if x not in self._copies and x not in order]:
                pending += missing
                continue
            try:
                self._values[sym] = self._value(sym)
            except Exception:
                raise self._unknown(target) from None
            order[sym] = None
        if not isinstance(target.type, Scalar):
            raise self._unknown(target)
        return list(order)

    def _value(self, sym: Sym) -> Any:
        if sym in self._sources:
            return self._values[self._sources[sym]]
        if sym.op is INPUT:
            return self.examples[sym]
        with np.errstate(all="ignore"):
            return sym.op.evaluate(*sym.op.arguments(self._values.__getitem__))

    @staticmethod
    def _unknown(sym: Sym) -> NeedsValueError:
        return NeedsValueError(
            f"{sym.name or 'a value'} must be known when compiling, but is known only at run time",
            "Compute it from constants, shapes and scalar arguments alone.",
        )
