"""`LoopSchedule`, and what each of its steps checks before it changes the program."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

from graphkit import Pass, PassError, Program, Refusal, Sym, analyze
from graphkit.analyzers.loops.dependence import loop_name
from graphkit.kit import ParallelFor, Uses
from graphkit.transformers.loops.by_hand.naming_loops import LoopChoice, find_loop, mark, mark_nests
from graphkit.transformers.loops.by_hand.nesting import Band, Collapse, Permute
from graphkit.transformers.loops.by_hand.reshaping import Split, WriteOut
from graphkit.transformers.loops.by_hand.targeted import FusePair, Parallelize, UnrollBy


class LoopSchedule(Pass):
    """Loop transformations in the order given. Each method returns a schedule with one more step.

    A loop is chosen by its variable, as `"i"`, or `"i#1"` for the second of that name, or by its
    symbol or iterator. With `exact`, floats must be added and multiplied in their original order.

    LoopSchedule().tile("i", "j", sizes=(32, 8)).unroll("j_inner").parallel("i_outer")
    """

    def __init__(self, *, exact: bool = False) -> None:
        self.exact = exact
        self.steps: tuple[tuple[str, Callable[..., Program], tuple[LoopChoice, ...]], ...] = ()

    def split(self, loop: LoopChoice, factor: int, names: Sequence[str] | None = None) -> Self:
        """Run `i` in pieces of `factor` iterations, as `i_outer` and `i_inner`, or as `names`."""
        if names is not None and (isinstance(names, str) or len(names) != 2):
            raise ValueError(f"split takes names for the outer and the inner loop, not {names!r}")
        return self._then("split", _split, [loop], factor=_size(factor), names=names)

    def tile(self, *loops: LoopChoice, sizes: Sequence[int] | int = 32) -> Self:
        """Split each loop of a nest, and put all the outer parts around all the inner ones."""
        each = list(sizes) if isinstance(sizes, Sequence) else [sizes] * len(loops)
        if len(each) != len(loops):
            raise ValueError(f"tile needs a size for each of {len(loops)} loops, not {sizes!r}")
        return self._then("tile", _tile, loops, sizes=[*map(_size, each)], exact=self.exact)

    def reorder(self, *loops: LoopChoice) -> Self:
        """Nest these loops in this order. Any other loop among them keeps its place."""
        return self._then("reorder", _reorder, loops, exact=self.exact)

    def fuse(self, first: LoopChoice, second: LoopChoice, name: str | None = None) -> Self:
        """Make one loop of two neighbours, or of `i` and the `j` inside it, which is then `i_j`."""
        return self._then("fuse", _fuse, [first, second], name=name)

    def unroll(self, loop: LoopChoice, factor: int | None = None) -> Self:
        """Write a loop out, or do `factor` of its iterations at a time."""
        return self._then(
            "unroll", _unroll, [loop], factor=factor if factor is None else _size(factor)
        )

    def parallel(self, loop: LoopChoice) -> Self:
        """Let the iterations run at once. They must be independent, but for reductions."""
        return self._then("parallel", _parallel, [loop], exact=self.exact)

    def _then(self, word: str, step: Any, loops: Sequence[LoopChoice], **options: Any) -> Self:
        if not loops or not all(isinstance(loop, str | Sym) for loop in loops):
            raise TypeError(f"{word} takes loops, each as a name or a symbol, not {loops!r}")
        longer = copy.copy(self)
        longer.steps = (*self.steps, (word, functools.partial(step, **options), tuple(loops)))
        return longer

    def process(self, program: Program) -> Program:
        for word, step, choices in self.steps:
            names = [x if isinstance(x, str) else str(x) for x in choices]
            try:
                loops = [find_loop(program, choice) for choice in choices]
                names = [*map(loop_name, loops)]
                program = step(program, *loops)
            except Refusal as refusal:
                raise PassError(f"cannot {word} {', '.join(names)}: {refusal}") from None
            self.remark(f"{word} {', '.join(names)}, by hand", loops[0])
            self.hits[word] += 1
        if self.steps:
            mark_nests(program)
        return program


def _size(value: Any) -> int:
    if type(value) is not int or value < 1:
        raise ValueError(f"a size or a factor must be an int of at least 1, not {value!r}")
    return value


def _serial(loop: Sym) -> Sym:
    if isinstance(loop.op, ParallelFor):
        raise Refusal(f"{loop_name(loop)} is parallel; take that step last")
    return loop


def _split(program: Program, loop: Sym, factor: int, names: Sequence[str] | None) -> Program:
    return Split(_serial(loop), factor, names).run(program)


def _tile(program: Program, *loops: Sym, sizes: Sequence[int], exact: bool) -> Program:
    band = Band(program, loops)
    if len(band.loops) != len(loops):
        raise Refusal("another loop is between them; reorder them first")
    if loops[1:]:
        band.require_free_order(exact)
        for dependence in band.dependences():
            if not set(dependence.directions[: len(loops)]) <= set("<="):
                raise Refusal(str(dependence))
    parts = []
    for loop, size in zip(loops, sizes):
        step = Split(_serial(find_loop(program, loop)), size)
        program = step.run(program)
        parts.append(step.made)
    order = [find_loop(program, pair[at]) for at in (0, 1) for pair in parts]
    return Permute(Band(program, order), order).run(program)


def _reorder(program: Program, *loops: Sym, exact: bool) -> Program:
    band, chosen = Band(program, loops), iter(loops)
    order = [next(chosen) if loop in set(loops) else loop for loop in band.loops]
    if any(a is not b for a, b in zip(order, band.loops)):
        band.require_free_order(exact)
        band.require_order(order)
    return Permute(band, order).run(program)


def _fuse(program: Program, first: Sym, second: Sym, name: str | None) -> Program:
    if first.scope is not second.scope:
        band = Band(program, [first, second])
        if band.loops[2:]:
            raise Refusal("another loop is between them")
        return Collapse(band, name).run(program)
    first, second = sorted(map(_serial, (first, second)), key=lambda loop: loop.time)
    if first is second:
        raise Refusal('they are the same loop; tell two of one name apart as "i#0" and "i#1"')
    step = FusePair(first, second, name)
    fused = step.run(program)
    if not step.hits:
        raise Refusal(step.problem)
    return fused


def _unroll(program: Program, loop: Sym, factor: int | None) -> Program:
    if factor is not None:
        return UnrollBy(_serial(loop), factor).run(program)
    around = analyze(program, Uses).enclosing(loop)
    program = WriteOut(_serial(loop)).run(program)
    for sym, _ in program.walk():  # What was around the loop is what is left of the nest.
        if any(sym.id == x.id for x in around):
            mark(sym)
    return program


def _parallel(program: Program, loop: Sym, exact: bool) -> Program:
    return Parallelize(loop, exact).run(program)
