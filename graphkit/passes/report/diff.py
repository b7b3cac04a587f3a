"""How the text of a program changed.

A mirrored statement keeps its name, and names are unique, so an untouched statement is a line that
occurs once in each text. The longest run of those that is in order in both anchors the diff, in
n log n time, and difflib aligns the braces and headers in the gaps.
"""

from __future__ import annotations

import bisect
import difflib
from collections.abc import Iterator
from typing import NamedTuple

from graphkit.ir import Program, Sym
from graphkit.ir.program import program_lines


class DiffLine(NamedTuple):
    mark: str
    """A minus for a line that went, a plus for one that came, and a space for one that stayed."""
    sym: Sym | None
    text: str


def diff_lines(before: Program, after: Program) -> list[DiffLine]:
    old, new = (
        [DiffLine(mark, *pair) for pair in program_lines(program, brief=True)]
        for mark, program in (("-", before), ("+", after))
    )
    place = {line.text: j for j, line in enumerate(new) if line.sym is not None}
    shared = [(i, place[line.text]) for i, line in enumerate(old) if line.text in place]
    lines: list[DiffLine] = []
    i = j = 0
    for anchor_i, anchor_j in _longest_increasing(shared):
        lines += _aligned(old[i:anchor_i], new[j:anchor_j])
        lines.append(new[anchor_j]._replace(mark=" "))
        i, j = anchor_i + 1, anchor_j + 1
    return [*lines, *_aligned(old[i:], new[j:])]


def _aligned(old: list[DiffLine], new: list[DiffLine]) -> Iterator[DiffLine]:
    if not old or not new:
        yield from old + new
        return
    matcher = difflib.SequenceMatcher(None, [x.text for x in old], [x.text for x in new])
    for tag, i, i_end, j, j_end in matcher.get_opcodes():
        if tag == "equal":
            yield from (line._replace(mark=" ") for line in new[j:j_end])
        else:
            yield from old[i:i_end] + new[j:j_end]


def _longest_increasing(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The longest subsequence whose second items increase, by patience sorting."""
    tops: list[tuple[int, int]] = []
    previous = {}
    for pair in pairs:
        pile = bisect.bisect(tops, pair[1], key=lambda top: top[1])
        previous[pair] = tops[pile - 1] if pile else None
        tops[pile : pile + 1] = [pair]
    run, last = [], tops[-1] if tops else None
    while last is not None:
        run.append(last)
        last = previous[last]
    return run[::-1]
