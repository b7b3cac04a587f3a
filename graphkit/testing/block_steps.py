"""The steps of a random program that hold other steps: loops and branches."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphkit import ops
from graphkit.ir import Scalar, Sym, dim
from graphkit.testing.drawing import store
from graphkit.testing.generator import Generator
from graphkit.testing.operands import ARITHMETIC, condition, element, operand, position, scalar


def _like(g: Generator, old: Sym) -> Sym:
    """A value of the same type for a block to give: one in scope, or an update of `old`."""
    if g.choices.one_in(2):
        return g.pick(lambda sym: sym.type is old.type)
    other = scalar(g) if isinstance(old.type, Scalar) else operand(g)
    new = g.choices.one_of(ARITHMETIC)(old, other) if old.dtype != bool else old
    return new if new.type is old.type else old


def _carried(g: Generator) -> list[Sym]:
    return [scalar(g) if g.choices.one_in(2) else g.pick() for _ in range(g.choices.below(3))]


def _bounds(g: Generator) -> tuple[Any, Any, int]:
    array = g.array(1)
    size = dim(array, g.choices.below(array.ndim))
    forms: tuple[Callable[[], tuple[Any, Any, int]], ...] = (
        *[lambda: (0, size, 1)] * 3,
        lambda: (1, size, 1),
        lambda: (0, size - 1, 1),
        lambda: (size - 1, -1, -1),
        lambda: (0, size, 2),
        lambda: (0, position(g), 1),
        lambda: (position(g), 1, 1),
        lambda: (size, position(g), 1),
    )
    return g.choices.one_of(forms)()


def for_loop(g: Generator) -> Any:
    def body(i: Sym, *carried: Sym) -> list[Sym]:
        with g.scope(*carried, counter=i):
            g.fill(3)
            results = [_like(g, sym) for sym in carried]
            return [*results, condition(g)] if g.choices.one_in(3) else results

    return ops.for_loop(*_bounds(g), _carried(g), body)


def loop_nest(g: Generator) -> None:
    """A perfect nest over an array's elements, as people write by hand."""
    array = g.array(min(max(sym.ndim for sym in g.exact), 2) or 1)
    start, sizes = g.choices.one_of((0, 0, 1)), array.shape

    def nest(axis: int) -> None:
        def body(i: Sym) -> None:
            with g.scope(array, counter=i):
                if axis + 1 < array.ndim:
                    return nest(axis + 1)
                if g.choices.one_in(3):
                    g.fill(2)
                if "writes" not in g.choices.features:
                    return g.fill(2)
                if g.choices.one_in(3):
                    return store(g)
                here, there = element(g, array), element(g, array)
                array[here] = g.choices.one_of(ARITHMETIC)(array[there], scalar(g))

        ops.for_loop(start, sizes[axis], 1, (), body)

    nest(0)


def while_loop(g: Generator) -> Any:
    def body(count: Sym, *carried: Sym) -> list[Sym]:
        with g.scope(*carried, counter=count):
            g.fill(3)
            return [count + 1, *(_like(g, sym) for sym in carried)]

    limit = position(g)
    return ops.while_loop(lambda count, *_: count < limit, [0, *_carried(g)], body)[1:]


def branch(g: Generator) -> Any:
    def side() -> list[Sym]:
        with g.scope():
            if not g.choices.one_in(4):
                g.fill(2)
            return [_like(g, sym) for sym in joined]

    test = g.choices.one_in(2) if g.choices.one_in(8) else condition(g)
    joined = _carried(g)
    return ops.cond(test, side, side)
