"""Putting a region's optimized loops in the place of its statements.

if the arrays are row-major and the region's assumptions hold:
    allocate its arrays
    Native(its loops)
else:
    Fallback(the statements as they were)
"""

from __future__ import annotations

from collections.abc import Sequence

from graphkit import Array, Program, Sym, emit, ops, trace_block, unpack
from graphkit.kit import copy_block, copy_statements, needed, overlap, written_inputs
from graphkit.transformers.native.assumptions import Assume, known_on_entry
from graphkit.transformers.native.orders import copies_an_order
from graphkit.transformers.native.regions import Fallback, IsRowMajor, Native, Proved
from graphkit.transformers.native.temporaries import short_lived
from graphkit.transformers.schedule.offers import Version


def place(region: Program, loops: Program, given: Sequence[Sym], is_loop: bool) -> Version:
    """`loops` is what the passes made of `region`, and `given` has a new symbol for each input."""
    copies = dict(zip(loops.inputs, given))
    arrays = _made_outside(loops)
    outside = {*arrays, *loops.inputs}
    assumed = [op.condition for _, op in loops.body if isinstance(op, Assume)]
    early = needed([*assumed, *(size for array in arrays for size in array.op.inputs)])
    copy_statements([sym for sym in loops.body.symbols if sym in early], copies)
    tests = [copies[test] for test in assumed] + _layout_tests(region, loops, given, is_loop)

    def native() -> list[Sym]:
        inner = dict(copies)
        rest = [x for x, op in loops.body if x not in copies and not isinstance(op, Assume)]
        copy_statements(rest, inner)
        return [inner[x] for x in loops.results if x not in outside]

    def fast() -> tuple[Sym, ...]:
        copy_statements(arrays, copies)
        outlined = emit(Native(trace_block(native)))
        outlined.set(Proved())
        made = iter(unpack(outlined))
        return tuple(copies[x] if x in outside else next(made) for x in loops.results)

    def slow() -> tuple[Sym, ...]:
        return unpack(emit(Fallback(trace_block(lambda: copy_block(region.body, given, {})))))

    return Version(trace_block(fast), tests, slow=trace_block(slow) if tests else None)


def _made_outside(loops: Program) -> list[Sym]:
    """The arrays that NumPy allocates: all whose sizes are known, but those that are soon freed."""
    known, freed = known_on_entry(loops), short_lived(loops)
    arrays = [sym for sym, op in loops.body if isinstance(op, ops.Empty) and sym not in freed]
    return [sym for sym in arrays if all(size in known for size in sym.op.inputs)]


def _layout_tests(
    region: Program, loops: Program, given: Sequence[Sym], is_loop: bool
) -> list[Sym]:
    """That C order is fast for these arrays, and is what NumPy would give the results."""
    tests, gives_matrix = [], any(_is_array(x) and x.ndim > 1 for x in loops.results)
    if gives_matrix or not is_loop:
        written = set(written_inputs(loops))
        targets = [
            new for old, new in zip(loops.inputs, given) if old in written and _is_array(old)
        ]
        strict = gives_matrix and (is_loop or copies_an_order(region))
        tests.append(emit(IsRowMajor([*filter(_is_array, given)], targets, strict)))
    if idle := _may_write_nothing(region):
        tests.append(emit(IsRowMajor([], [given[at] for at in idle])))
    return tests


def _may_write_nothing(region: Program) -> list[int]:
    """The inputs with a part that is assigned to and may be empty, by position.

    NumPy raises if such an array is read-only, and a loop over no elements does not.
    """
    roots = region.aliases.all_roots(
        x
        for _, op in region.walk()
        for x in filter(_is_array, () if isinstance(op, ops.Store) else op.effects().writes)
        if not all(x.numeric.shape) or isinstance(op, ops.Scatter | ops.ScatterAt)
    )
    arrays = ((at, x) for at, x in enumerate(region.inputs) if _is_array(x))
    return [at for at, x in arrays if overlap(region.aliases.roots(x), roots)]


def _is_array(sym: Sym) -> bool:
    return isinstance(sym.type, Array)
