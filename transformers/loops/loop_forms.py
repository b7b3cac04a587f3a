"""Putting ops' loop forms in their places."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphkit import (
    Array,
    Metadata,
    Op,
    PassError,
    PlannedTransformer,
    Program,
    Refusal,
    Scalar,
    Sym,
    UnsupportedError,
    VerificationError,
    as_sym,
    constant,
    inline,
    ops,
    trace,
)
from graphkit.analyzers.naming import statement_name
from graphkit.kit import RecursionLimit, Summary, declared_form, exact_key, refines, stage_inline
from graphkit.transformers.loops.queries import contents
from graphkit.transformers.simplify.sweep import Simplify
from graphkit.transformers.subroutines.recursion import without_calls

_MAX_DEPTH = 16
_ROUNDING = ops.Elementwise, ops.MathCall, ops.Sum, ops.Prod, ops.Mean, ops.Scan, ops.MatMul
_EXACT = ops.Cast, ops.Where, ops.Neg, ops.Maximum, ops.Minimum


class AsWritten(Metadata):
    """Marks the statement by which a form leaves a case to the op itself."""

    survives = True


class LoopForms:
    """The loop forms of statements as programs, each staged once, with the forms in it expanded.

    With `exact`, a form that does arithmetic on floats does not count, since it may round otherwise
    than the op. Nor does one with a statement for which `obstacle` gives a reason.
    """

    def __init__(
        self, exact: bool = False, obstacle: Callable[[Sym], str | None] | None = None
    ) -> None:
        self.exact, self.obstacle = exact, obstacle
        self._found: dict[Any, Program | str | None] = {}
        self._staging: list[str] = []

    def of(self, sym: Sym) -> Program | None:
        """A program that takes the statement's operands. `Refusal` says why a form is at fault."""
        if sym.get(AsWritten) or (form := _form_of(sym)) is None:
            return None
        kinds = [x.type if constant(x) is None else constant(x) for x in sym.op.inputs]
        key = form, exact_key(kinds), _shape_of(sym.op)
        if key not in self._found:
            try:
                self._found[key] = self._usable(sym)
            except Refusal as refusal:
                self._found[key] = str(refusal)
        if isinstance(found := self._found[key], str):
            raise Refusal(found.replace("\0", statement_name(sym)))
        return found

    def _usable(self, sym: Sym) -> Program | None:
        if len(self._staging) == _MAX_DEPTH:
            names = ", ".join(dict.fromkeys(self._staging))
            raise PassError(f"these loop forms keep using themselves: {names}")
        is_call = isinstance(sym.op, ops.Invoke)
        program = _expanded(sym) if is_call else _staged(sym)
        own = [
            x
            for x, _ in program.walk()
            if _identity(x) == _identity(sym) or isinstance(x.op, RecursionLimit)
        ]
        for statement in own:
            statement.set(AsWritten())
        if any(x.scope is program.body.scope and declared_form(x.op, "loop") for x in own):
            return None
        self._staging.append(type(sym.op).__name__)
        try:
            program = ExpandLoopForms(forms=self).run(program)
        finally:
            self._staging.pop()
        rest = [x for x, _ in program.walk() if not x.get(AsWritten)]
        if self.exact and not is_call and any(map(_rounds, rest)):
            return None
        return None if self.obstacle and any(map(self.obstacle, rest)) else program


class ExpandLoopForms(PlannedTransformer):
    """Put the loop form of each op that has one in its place. A faulty one leaves a remark.

    t = np.trace(a)    ->    t = 0.0
                             for i in range(n):
                                 t += a[i, i]
    """

    def __init__(self, exact: bool = False, *, forms: LoopForms | None = None) -> None:
        self.exact, self.forms = exact, forms

    def plan(self, program: Program) -> dict[Sym, Program]:
        forms, plan = self.forms or LoopForms(self.exact), {}
        for sym, _ in program.walk():
            self.current = sym
            try:
                if (form := forms.of(sym)) is not None:
                    plan[sym] = form
            except Refusal as refusal:
                self.remark(f"no loops for {refusal}", sym)
        return plan

    def before_blocks(self, sym: Sym, op: Op) -> Any:
        return self.keep(sym) if op.sealed else None

    def transform(self, sym: Sym, op: Op) -> Any:
        if sym not in self.planned:
            return None
        self.hits[type(op).__name__] += 1
        start = len(self.emitted)
        result = inline(self.planned[sym], *op.inputs)
        for made in (x for new in self.emitted[start:] for x in contents(new)):
            made.location = sym.location
        return result


def _form_of(sym: Sym) -> Any:
    """What tells one form from another. That of a call is the function's body, with no calls."""
    if isinstance(sym.op, ops.Invoke):
        callee = sym.op.function.get(Summary)
        return callee and callee.body
    form = declared_form(sym.op, "loop")
    return None if form is None else getattr(form.function, "__func__", form.function)


def _expanded(call: Sym) -> Program:
    callee = call.op.inputs[0].get(Summary)
    assert callee is not None
    types = (x.type for x in call.op.inputs)
    return Simplify().run(trace(lambda _, *args: without_calls(callee, args), *types))  # type: ignore[no-any-return]


def _shape_of(op: Op) -> Any:
    """Equal for ops that differ only in their operands."""
    return op.with_inputs([Sym] * len(op.inputs)).key()


def _identity(sym: Sym) -> tuple[Any, ...]:
    """Equal for two calls of one function on arrays of equal ranks."""
    op = sym.op
    ranks = [x.ndim for x in (sym, *op.inputs[:1]) if isinstance(x.type, Array | Scalar)]
    return type(op), getattr(op, "function", None), getattr(op, "method", None), ranks


def _rounds(sym: Sym) -> bool:
    computes = isinstance(sym.op, _ROUNDING) and not isinstance(sym.op, _EXACT)
    return computes and sym.numeric.kind in "fc"


def _staged(sym: Sym) -> Program:
    """A statement's loop form. In a refusal, a NUL stands for the statement's name."""

    def run(*operands: Sym) -> Sym:
        known = [
            x if constant(old) is None else constant(old) for old, x in zip(sym.op.inputs, operands)
        ]
        form = declared_form(sym.op.with_inputs(map(as_sym, known)), "loop")
        assert form is not None
        result = stage_inline(*form)
        return as_sym(() if result is None else result)

    no_form = Refusal("\0, which has no loop form for such arguments")
    try:
        program: Program = Simplify().run(trace(run, *(x.type for x in sym.op.inputs)))
    except NotImplementedError:
        raise no_form from None
    except (UnsupportedError, VerificationError) as error:
        raise Refusal(f"\0, whose loop form cannot be compiled: {error}") from None
    if any(getattr(op, "error", None) is NotImplementedError for _, op in program.walk()):
        raise no_form
    if not refines(program.results[0].type, sym.type):
        raise Refusal(f"\0, whose loop form gives {program.results[0].type}, not {sym.type}")
    return program
