"""A loop's body as a flat list of steps, and the cycles among them.

Branches are dissolved: each statement in one becomes a step with a predicate, and each result of a
branch a choice between two values. An inner loop is one step.
"""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

from graphkit import Block, Refusal, Sym, ops
from graphkit.kit import overlap
from graphkit.transformers.vectorize.nest import Nest

Predicate: TypeAlias = tuple[tuple[Sym, bool], ...]
Node = TypeVar("Node", bound=Hashable)


@dataclass(eq=False)
class Task:
    """A statement, or a carried value, that counts where each condition has the given value."""

    sym: Sym
    predicate: Predicate = ()
    stores: list[Task] = field(default_factory=list)
    """For a store that every path through a branch makes, the store on each path."""

    @property
    def symbols(self) -> list[Sym]:
        return [store.sym for store in self.stores] or [self.sym]

    def inside(self, depth: int) -> Task:
        """The step as it is where its first tests are known to hold."""
        return Task(self.sym, self.predicate[depth:], [x.inside(depth) for x in self.stores])

    @property
    def uses(self) -> list[Sym]:
        found = [condition for condition, _ in self.predicate]
        op = self.sym.op
        if self.stores:
            return [sym for store in self.stores for sym in store.uses]
        if isinstance(op, ops.Project) and isinstance(branch := op.source.op, ops.If):
            return [*found, branch.condition, *(b.results[op.position] for b in branch.blocks)]
        return [*found, *op.uses]


def flatten(
    nest: Nest, block: Block, apart: Container[Sym], predicate: Predicate = ()
) -> list[Task]:
    """The steps of a block. The stores in `apart` are not merged with any other."""
    steps: list[Task] = []
    for sym, op in block:
        if isinstance(op, ops.If):
            if sym.type.mutable:
                raise Refusal("a branch in it chooses between arrays")
            then, otherwise = (
                flatten(nest, inner, apart, (*predicate, (op.condition, inner is op.then)))
                for inner in op.blocks
            )
            steps += _merge_stores(nest, then, otherwise, apart, predicate)
        elif sym not in nest.hoisted:
            steps.append(Task(sym, predicate))
    return steps


def _merge_stores(
    nest: Nest, then: list[Task], otherwise: list[Task], apart: Container[Sym], predicate: Predicate
) -> list[Task]:
    """Both branches' steps, with one store after them where each ends by storing to one element."""

    def final_stores(steps: list[Task]) -> dict[Hashable, Task]:
        found: dict[Hashable, Task] = {}
        touched: frozenset[Sym] = frozenset()
        for step in reversed(steps):
            effects = nest.program.aliases.footprint(step.sym)
            always = len(step.predicate) == len(predicate) + 1 and step.sym not in apart
            if (
                always
                and isinstance(step.sym.op, ops.Store)
                and not overlap(effects.writes, touched)
            ):
                (access,) = nest.patterns[step.sym]
                found[access.array, access.indices, access.conditions] = step
            touched |= effects.reads | effects.writes
        return found

    left, right = final_stores(then), final_stores(otherwise)
    pairs = [(left[place], right[place]) for place in reversed(left) if place in right]
    gone = {step for pair in pairs for step in pair}
    merged = [Task(a.sym, predicate, (a.stores or [a]) + (b.stores or [b])) for a, b in pairs]
    return [step for step in then + otherwise if step not in gone] + merged


def components(nodes: Sequence[Node], needs: Mapping[Node, Iterable[Node]]) -> list[list[Node]]:
    """The strongly connected components, each after those that it needs, by Gabow's algorithm.

    networkx has this too, but takes longer to import than a kernel does to compile.
    """
    order = {node: at for at, node in enumerate(nodes)}
    found: list[list[Node]] = []
    height: dict[Node, int | None] = {}  # None once the node has its component.
    stack: list[Node] = []
    starts: list[int] = []
    path = [iter(nodes)]
    owners: list[Node] = []
    while path:
        for node in path[-1]:
            if node in order and node not in height:
                starts.append(len(stack))
                height[node] = len(stack)
                stack.append(node)
                owners.append(node)
                path.append(iter(needs.get(node, ())))
                break
            while (at := height.get(node)) is not None and starts[-1] > at:
                starts.pop()
        else:
            path.pop()
            if owners and height[owners.pop()] == starts[-1]:
                found.append(sorted(stack[starts[-1] :], key=order.__getitem__))
                del stack[starts.pop() :]
                height.update(dict.fromkeys(found[-1]))
    return found
