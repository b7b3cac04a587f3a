"""`LoopSchedule`: a list of steps, and the pass that takes them."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, Self

from graphkit import Pass, PassError, Program, Refusal, Sym
from graphkit.transformers.loops.by_hand.naming_loops import (
    LoopChoice,
    find_loop,
    mark_nests,
    name_of,
)
from graphkit.transformers.loops.by_hand.rewriting import Rewriting


class LoopSchedule(Pass):
    """Loop transformations in the order given. Each method returns a schedule with one more step.

    A loop is chosen by its variable, as `"i"`, or `"i#1"` for the second of that name, or by its
    symbol or iterator. With `exact`, floats must be added and multiplied in their original order.

    LoopSchedule().tile("i", "j", sizes=(32, 8)).unroll("j_inner").parallel("i_outer")
    """

    def __init__(self, *, exact: bool = False) -> None:
        self.exact = exact
        self.steps: tuple[tuple[str, tuple[LoopChoice, ...], dict[str, Any]], ...] = ()

    def split(self, loop: LoopChoice, factor: int, names: Sequence[str] | None = None) -> Self:
        """Run `i` in pieces of `factor` iterations, as `i_outer` and `i_inner`, or as `names`."""
        if names is not None and (isinstance(names, str) or len(names) != 2):
            raise ValueError(f"split takes names for the outer and the inner loop, not {names!r}")
        return self._then("split", [loop], factor=_size(factor), names=names)

    def tile(self, *loops: LoopChoice, sizes: Sequence[int] | int = 32) -> Self:
        """Split each loop of a nest, and put all the outer parts around all the inner ones."""
        each = list(sizes) if isinstance(sizes, Sequence) else [sizes] * len(loops)
        if len(each) != len(loops):
            raise ValueError(f"tile needs a size for each of {len(loops)} loops, not {sizes!r}")
        return self._then("tile", loops, sizes=[*map(_size, each)])

    def reorder(self, *loops: LoopChoice) -> Self:
        """Nest these loops in this order. Any other loop among them keeps its place."""
        return self._then("reorder", loops)

    def fuse(self, first: LoopChoice, second: LoopChoice, name: str | None = None) -> Self:
        """Make one loop of two neighbours, or of `i` and the `j` inside it, which is then `i_j`."""
        return self._then("fuse", [first, second], name=name)

    def unroll(self, loop: LoopChoice, factor: int | None = None) -> Self:
        """Write a loop out, or do `factor` of its iterations at a time."""
        return self._then("unroll", [loop], factor=factor if factor is None else _size(factor))

    def parallel(self, loop: LoopChoice) -> Self:
        """Let the iterations run at once. They must be independent, but for reductions."""
        return self._then("parallel", [loop])

    def _then(self, word: str, loops: Sequence[LoopChoice], **options: Any) -> Self:
        if not loops or not all(isinstance(loop, str | Sym) for loop in loops):
            raise TypeError(f"{word} takes loops, each as a name or a symbol, not {loops!r}")
        longer = copy.copy(self)
        longer.steps = (*self.steps, (word, tuple(loops), options))
        return longer

    def process(self, program: Program) -> Program:
        rewriting = Rewriting(program, self.exact)
        for word, choices, options in self.steps:
            names = ", ".join(map(str, choices))
            try:
                loops = [find_loop(rewriting.program, choice) for choice in choices]
                names = ", ".join(map(name_of, loops))
                getattr(rewriting, word)(*loops, **options)
            except Refusal as refusal:
                raise PassError(f"cannot {word} {names}: {refusal}") from None
            self.remark(f"{word} {names}, by hand", loops[0])
            self.hits[word] += 1
        if self.steps:
            mark_nests(rewriting.program)
        return rewriting.program


def _size(value: Any) -> int:
    if type(value) is not int or value < 1:
        raise ValueError(f"a size or a factor must be an int of at least 1, not {value!r}")
    return value
