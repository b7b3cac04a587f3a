"""What holds of a loop's carried integers in every iteration.

j = i - 1
while j >= 0:        ->    0 <= j, as both tests say so, and j <= i - 1, as it never rises
    j -= 1
"""

from __future__ import annotations

from collections.abc import Iterator

from graphkit import Block, Flow, Op, Sym, index
from graphkit.analyzers.loops.access_patterns import AccessPatterns
from graphkit.analyzers.loops.affine import Affine, Atom, implies
from graphkit.kit import conditions_of


def invariants(patterns: AccessPatterns, loop: Sym) -> list[Affine]:
    """Expressions in the Python ints that a loop carries, which are at least 0 in its body."""
    op = loop.op
    if len(op.blocks) != 1:
        return []
    (body,) = op.blocks
    flows = [x for x in op.flows() or () if _carries_an_int(op, x)]
    first = {_atom(x.targets(op)[0]): patterns.affine(x.sources(op)[0]) for x in flows}
    following = {_atom(x.targets(op)[0]): patterns.affine(x.sources(op)[1]) for x in flows}
    on_entry = list(patterns.facts.get(loop, ()))
    on_repeat: list[Affine] = []
    for condition in conditions_of(op):
        known = patterns.tested(condition.test, condition.holds)
        (on_repeat if condition.again else on_entry).extend(known)
    found: list[Affine] = []
    for claim in dict.fromkeys(_candidates(body, first, following, on_repeat)):
        if implies(on_entry, claim.substitute(first)):
            if implies([claim, *found, *on_repeat], claim.substitute(following)):
                found.append(claim)
    return found


def _carries_an_int(op: Op, flow: Flow) -> bool:
    is_plain = flow.operand is not None and len(flow.inputs) == len(flow.results) == 1
    return is_plain and flow.targets(op)[0].type is index


def _atom(sym: Sym) -> Atom:
    return Affine.of(sym).atoms[0]


def _candidates(
    body: Block, first: dict[Atom, Affine], following: dict[Atom, Affine], tests: list[Affine]
) -> Iterator[Affine]:
    """That a value stays on one side of its start, and each test of the next values, on these."""
    earlier = {}
    for atom, start in first.items():
        value = Affine({(atom,): 1})
        yield from (value - start, start - value)
        for source in following[atom].atoms:
            step = (following[atom] - Affine({(source,): 1})).constant
            if step is not None:
                earlier[source] = value - step
    inside = set(body.defined())
    for test in tests:
        if all(atom in earlier or atom.sym not in inside for atom in test.atoms):
            yield test.substitute(earlier)
