"""Finding the loop that a step names, and marking the loops that a step has made."""

from __future__ import annotations

import difflib
import re
from typing import TypeAlias

from graphkit import Program, Refusal, Sym, analyze, ops
from graphkit.analyzers.loops.dependence import loop_name
from graphkit.kit import Uses
from graphkit.transformers.loops.queries import ScheduledByHand, contents, is_scheduled_by_hand

LoopChoice: TypeAlias = str | Sym


def find_loop(program: Program, choice: LoopChoice) -> Sym:
    """By its variable, as `"i"` or `"i#1"` for the second such, or by its symbol or iterator."""
    loops = [sym for sym, op in program.walk() if any(map(op.repeats, op.blocks))]
    loop = _by_symbol(loops, choice) if isinstance(choice, Sym) else _by_name(loops, choice)
    if not isinstance(loop.op, ops.For):
        advice = "" if isinstance(loop.op, ops.While) else "; run Lower first"
        raise Refusal(f"{name_of(loop)} is a {type(loop.op).__name__}, not a for loop{advice}")
    return loop


def name_of(loop: Sym) -> str:
    """Its variables. The counter that staging makes for `for row in a` is always called `i`."""
    name = loop_name(loop)
    header = re.match(r"for (.+?) in ", loop.location.text if loop.location else "")
    variables = re.findall(r"\w+", header[1]) if header else []
    return " and ".join(variables) if name == "i" and variables and "i" not in variables else name


def _by_symbol(loops: list[Sym], choice: Sym) -> Sym:
    for loop in loops:
        if choice.id in (loop.id, *(x.id for block in loop.op.blocks for x in block.inputs[:1])):
            return loop
    raise Refusal(f"{choice} is not a loop of this program, or the iterator of one")


def _by_name(loops: list[Sym], choice: str) -> Sym:
    name, is_numbered, number = choice.partition("#")
    found = [loop for loop in loops if name in name_of(loop).split(" and ")]
    if not found:
        known = list(dict.fromkeys(x for x in map(name_of, loops) if x != "the loop"))
        close = difflib.get_close_matches(name, known, 1)
        hint = f"did you mean {close[0]}?" if close else f"it has {', '.join(known) or 'none'}"
        raise Refusal(f"the program has no loop called {name}; {hint}")
    if number.isdecimal() and int(number) < len(found):
        return found[int(number)]
    if is_numbered or found[1:]:
        listed = (f'"{name}#{at}" at {loop.location}' for at, loop in enumerate(found))
        raise Refusal(f"{choice} does not name one loop; choose from {', '.join(listed)}")
    return found[0]


def stem_of(loop: Sym) -> str:
    """What the names of its parts start with."""
    name = name_of(loop)
    return "loop" if name == "the loop" else name.partition(" ")[0]


def mark(loop: Sym) -> None:
    """The mark is on the iterator too, which outlasts passes that build the loop anew."""
    if isinstance(loop.op, ops.Loop):
        loop.set(ScheduledByHand())
    if isinstance(loop.op, ops.For):
        loop.op.iterator.set(ScheduledByHand())


def mark_nests(program: Program) -> None:
    """Mark the loops around and inside those that are marked."""
    uses = analyze(program, Uses)
    for loop in [sym for sym, op in program.walk() if op.blocks and is_scheduled_by_hand(sym)]:
        for sym in (*uses.enclosing(loop), *contents(loop)):
            mark(sym)
