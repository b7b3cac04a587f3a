"""A list comprehension whose items are used one by one, as they are made.

Python makes the whole list first. That shows if an item is an array which a later step writes to,
so such items are collected in a loop of their own.
"""

from __future__ import annotations

import dataclasses
from typing import Any

from graphkit.frontend import prelude
from graphkit.frontend.activation import Activation, StagingRound
from graphkit.frontend.intrinsics import in_python
from graphkit.frontend.iteration import Steps, items_of, steps_of
from graphkit.frontend.joins import type_in
from graphkit.frontend.loops import MAX_UNROLL
from graphkit.frontend.standins import Direct, has_symbols
from graphkit.ir import Sym, TupleType, UnsupportedError, as_sym, emit, unpack
from graphkit.ir.aliases import ANYWHERE, Footprint, Roots, overlap
from graphkit.ir.trees import leaves, map_tree
from graphkit.ops.held import HeldItem, Hold, HoldNothing


def as_listed(frame: Activation, steps: Steps) -> Steps:
    """Steps whose items are those that a finished list of `steps` would have."""
    try:
        items, changed = _try_out(frame, steps)
    except UnsupportedError:  # It may still do unrolled, as when a step appends to a list.
        known = not has_symbols((steps.start, steps.stop, steps.step))
        short = known and steps.flat and steps.count() <= MAX_UNROLL
        return steps_of(items_of(steps)) if short else steps
    if not changed:
        return steps
    forms = [map_tree(type_in, item) for item in items]
    if steps.unrolled or None in leaves(forms) or any(form != forms[0] for form in forms):
        return steps_of(items_of(steps))
    return _held(frame, steps, forms[0])


def _try_out(frame: Activation, steps: Steps) -> tuple[list[Any], bool]:
    """Stage the steps and throw them away. Give their items, and whether they may write to one."""
    builder, counted = frame.context.builder, frame.context.steps
    aliases, start, location = builder.history.aliases, builder.now(), builder.location
    items: list[Any] = []

    def build() -> tuple[list[Sym], None]:
        note = Direct(lambda _, item: items.append(item))
        with StagingRound():
            in_python(prelude.fold, frame, note, None, dataclasses.replace(steps))
        return [], None

    def older(roots: Roots) -> Roots:
        """What one step allocates, no other can reach."""
        return frozenset(root for root in roots if root is ANYWHERE or root.time < start)

    try:
        block = builder.block(build, unknown_writes=False)
    finally:
        frame.context.steps, builder.location = counted, location
    held = aliases.all_roots(leaf for leaf in leaves(items) if isinstance(leaf, Sym))
    written = Footprint.union(map(aliases.footprint, block.symbols)).writes
    return items, overlap(older(held), older(written))


def _held(frame: Activation, steps: Steps, form: Any) -> Steps:
    """Run all the steps, whose items are trees with the types in `form`, and then give those."""

    def hold(so_far: tuple[Sym, Any], item: Any) -> tuple[Sym, Any]:
        items, count = so_far
        return emit(Hold(items, count, as_sym(tuple(leaves(item))))), count + 1

    nothing = emit(HoldNothing(TupleType(tuple(leaves(form)))))
    items, count = in_python(prelude.fold, frame, Direct(hold), (nothing, 0), steps)

    def item(position: Any) -> Any:
        parts = iter(unpack(emit(HeldItem(items, position))))
        return map_tree(lambda _: next(parts), form)

    return Steps(0, steps.count() if steps.flat else count, 1, item)
