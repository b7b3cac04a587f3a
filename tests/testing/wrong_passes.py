"""Passes that look right and are not. Each docstring says what its author forgot."""

import numpy as np

import graphkit as gk
from graphkit import Sym, ops
from graphkit.ops import Add, Assign, Cast, Const, Copy, For, If, Load, Mul, Neg, Store, Sub

WRONG = []


def wrong(cls):
    WRONG.append(cls)
    return cls


@wrong
class MergeAcrossWrites(gk.Transformer):
    """An operand may have been written since the first time."""

    def preprocess(self, program):
        self.seen = {}

    def transform(self, sym, op):
        if isinstance(op, ops.Elementwise | Load) and not self.enclosing:
            if op not in self.seen:
                self.seen[op] = self.mirror(sym, op)
            return self.seen[op]


@wrong
class HoistFromEmptyLoop(gk.Transformer):
    """What a loop would do may fail where the loop never runs."""

    def before_blocks(self, sym, op):
        if not isinstance(op, For):
            return None
        aliases, hoisted = self.program.aliases, set()
        for inner, made in op.body:
            invariant = all(x in hoisted or x.scope is not op.body.scope for x in made.uses)
            if invariant and not aliases.footprint(inner).conflicts(aliases.footprint(sym)):
                hoisted.add(inner)
                self.mirror(inner)


@wrong
class TimesZero(gk.Transformer):
    """NaN and infinity times zero are NaN."""

    def transform(self, sym, op):
        match op:
            case Mul(x, Sym(Const(0))) | Mul(Sym(Const(0)), x) if x.type is sym.type and x.ndim:
                return ops.zeros_like(x)


@wrong
class DropCopies(gk.Transformer):
    """Someone may write to the copy or to the original."""

    def transform(self, sym, op):
        if isinstance(op, Copy) and sym not in self.program.escaping:
            return op.array

    def can_share(self, old, existing):
        return True


@wrong
class TimesOneIsTheSameArray(gk.Transformer):
    """`x * 1` is a new array."""

    def transform(self, sym, op):
        match op:
            case Mul(x, Sym(Const(1))) | Add(x, Sym(Const(0))) if x.type is sym.type:
                return x

    def can_share(self, old, existing):
        return True


@wrong
class Interchange(gk.Transformer):
    """Iterations may depend on each other in the other direction."""

    def before_blocks(self, sym, op):
        if not isinstance(op, For) or op.inits or op.keep_going is not None:
            return None
        rest = [x for x, made in op.body if not isinstance(made, Const)]
        if len(rest) != 1 or not isinstance(inner := rest[0].op, For) or inner.body.results:
            return None
        if op.iterator in inner.inputs:
            return None
        self.transform_statements([x for x in op.body.symbols if x is not rest[0]])

        def body(i, j):
            self.substitute(op.iterator, i)
            self.inline(inner.body, j)

        return ops.for_loop(
            *(self[x] for x in inner.inputs),
            (),
            lambda j: ops.for_loop(*op.inputs, (), lambda i: body(i, j)),
        )


@wrong
class ReverseLoops(gk.Transformer):
    """A loop with no carried values may still carry them through memory."""

    def before_blocks(self, sym, op):
        if isinstance(op, For) and not op.body.results and gk.constant(op.step) == 1:
            return ops.for_loop(
                op.stop - 1, op.start - 1, -1, (), lambda i: self.inline(op.body, i)
            )


@wrong
class AssignByElement(gk.Transformer):
    """The two sides of an assignment may overlap."""

    def transform(self, sym, op):
        if isinstance(op, Assign) and op.array.ndim and op.array.type is op.value.type:
            if op.array.type.shape[0] is not None:
                copy = lambda i: op.array.__setitem__(i, op.value[i])
                return ops.for_loop(0, len(op.array), 1, (), copy)


@wrong
class DeleteWritesToUnusedViews(gk.Transformer):
    """A write to a view changes its base."""

    def transform(self, sym, op):
        if isinstance(op, Assign | Store) and isinstance(sym.op.array.op, ops.View):
            users = [x for x, made in self.program.walk() if sym.op.array in made.inputs]
            if users[-1] is sym and sym.op.array not in self.program.results:
                return gk.DELETE


@wrong
class SinkLoads(gk.Transformer):
    """Memory may change between a load and its use."""

    def transform(self, sym, op):
        if not op.blocks and any(isinstance(x.op, Load) for x in op.inputs):
            return gk.emit(op.map_inputs(lambda x: gk.emit(x.op) if isinstance(x.op, Load) else x))


@wrong
class CancelCasts(gk.Transformer):
    """The first cast may lose something."""

    def transform(self, sym, op):
        match op:
            case Cast(Sym(Cast(x))) if x.type is sym.type:
                return x


@wrong
class SubtractByAddingTheNegation(gk.Transformer):
    """An unsigned or narrow operand wraps before it is widened."""

    def transform(self, sym, op):
        if isinstance(op, Sub) and op.b.dtype != bool:
            return gk.emit(Add(op.a, gk.emit(Neg(op.b))))


@wrong
class InvertComparisons(gk.Transformer):
    """NaN is neither less nor greater."""

    def transform(self, sym, op):
        opposite = {ops.Less: ops.GreaterEqual, ops.Greater: ops.LessEqual}
        opposite |= {b: a for a, b in opposite.items()}
        if type(op) in opposite and sym.ndim:
            return ~gk.emit(opposite[type(op)](*op.inputs))


@wrong
class RunBothBranches(gk.Transformer):
    """A branch may write, or fail."""

    def transform(self, sym, op):
        if isinstance(op, If) and not op.then.results:
            for block in op.blocks:
                self.inline(block)
            return ()


@wrong
class IgnoreBreaks(gk.Transformer):
    """Unrolling must respect the keep-going result."""

    def transform(self, sym, op):
        if isinstance(op, For) and op.static_range is not None:
            values = op.inits
            for i in op.static_range:
                values = self.inline(op.body, i, *values)[: len(values)]
            return values


@wrong
class WhileRunsOnce(gk.Transformer):
    """The condition may be false from the start."""

    def transform(self, sym, op):
        if isinstance(op, ops.While):
            return self.mirror(sym, op.replace(condition=gk.as_sym(True)))


@wrong
class ScatterAddAsIndexedUpdate(gk.Transformer):
    """An index may repeat."""

    def transform(self, sym, op):
        if isinstance(op, ops.ScatterAt) and op.ufunc is np.add:
            op.array[op.index] = op.array[op.index] + op.value
            return ()
