"""Putting ops' loop forms in their places."""

from __future__ import annotations

from typing import Any

from graphkit import (
    Array,
    Op,
    PassError,
    PlannedTransformer,
    Program,
    Refusal,
    Scalar,
    Sym,
    TupleType,
    UnsupportedError,
    VerificationError,
    as_sym,
    constant,
    inline,
    trace,
)
from graphkit.analyzers.naming import statement_name
from graphkit.kit import declared_form, refines, stage_inline
from graphkit.transformers.loops.queries import contents
from graphkit.transformers.simplify.sweep import Simplify

_MAX_DEPTH = 32


def has_loop_form(sym: Sym, exact: bool) -> bool:
    """With `exact`, none counts for floats: loops may round otherwise than the op does."""
    if declared_form(sym.op, "loop") is None:
        return False
    results = sym.type.items if isinstance(sym.type, TupleType) else [sym.type]
    types = [*results, *(x.type for x in sym.op.effects().writes)]
    return not exact or not any(isinstance(x, Scalar | Array) and x.kind in "fc" for x in types)


class ExpandLoopForms(PlannedTransformer):
    """Stage the loop form of each op that has one, and of those that this brings in.

    One that cannot be staged leaves a remark or, if forms are `required`, raises `Refusal`.

    t = np.trace(a)    ->    t = 0.0
                             for i in range(n):
                                 t += a[i, i]
    """

    def __init__(self, exact: bool = False, *, required: bool = False) -> None:
        self.exact, self.required = exact, required

    def plan(self, program: Program) -> dict[Sym, Program]:
        self.remarks.clear()  # Those of the last round come again.
        forms = {}
        for sym in (sym for sym, _ in program.walk() if has_loop_form(sym, self.exact)):
            self.current = sym
            try:
                forms[sym] = _staged(sym)
            except Refusal as refusal:
                if self.required:
                    raise
                self.remark(str(refusal), sym)
        return forms

    def process(self, program: Program) -> Program:
        for _ in range(_MAX_DEPTH):
            self.program = super().process(program)
            if self.program is program:
                return program
            program = self.program
        raise PassError(f"these loop forms keep using themselves: {', '.join(self.hits)}")

    def transform(self, sym: Sym, op: Op) -> Any:
        if sym not in self.planned:
            return None
        self.hits[type(op).__name__] += 1
        start = len(self.emitted)
        result = inline(self.planned[sym], *op.inputs)
        for made in (x for new in self.emitted[start:] for x in contents(new)):
            made.location = sym.location
        return result


def _staged(sym: Sym) -> Program:
    """A statement's loop form, as a program that takes its operands."""

    def run(*operands: Sym) -> Sym:
        known = [
            x if constant(old) is None else constant(old) for old, x in zip(sym.op.inputs, operands)
        ]
        form = declared_form(sym.op.with_inputs(map(as_sym, known)), "loop")
        assert form is not None
        result = stage_inline(*form)
        return as_sym(() if result is None else result)

    name = statement_name(sym)
    try:
        program: Program = Simplify().run(trace(run, *(x.type for x in sym.op.inputs)))
    except (UnsupportedError, VerificationError) as error:
        raise Refusal(f"the loop form of {name} cannot be compiled: {error}") from None
    if any(getattr(op, "error", None) is NotImplementedError for _, op in program.walk()):
        raise Refusal(f"{name} has no loop form for such arguments")
    if not refines(program.results[0].type, sym.type):
        raise Refusal(f"the loop form of {name} gives {program.results[0].type}, not {sym.type}")
    return program
