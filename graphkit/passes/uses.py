"""Where each symbol is defined and used, and what some symbols need."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from graphkit.ir import Block, Program, Sym
from graphkit.passes.report.display import Table, table


class Uses:
    """The users and the place of every symbol. In a pass, ask for `self.analysis(Uses)`."""

    def __init__(self, program: Program | Block) -> None:
        self._body = program.body if isinstance(program, Program) else program

    @functools.cached_property
    def counts(self) -> Counter[Sym]:
        """How many times each symbol is an operand, or a result of a block or of the program."""
        used = list(self._body.results)
        for _, op in self._body.walk():
            used += op.inputs
            for block in op.blocks:
                used += block.results
        return Counter(used)

    @functools.cached_property
    def _places(self) -> dict[Sym, tuple[Block, Sym | None]]:
        """In order of definition, so that an op comes after its blocks."""
        places = {}

        def visit(block: Block, owner: Sym | None) -> None:
            place = block, owner
            for sym in block.inputs + block.symbols:
                for inner in sym.op.blocks:
                    visit(inner, sym)
                places[sym] = place

        visit(self._body, None)
        return places

    @functools.cached_property
    def _users(self) -> dict[Sym, list[Sym]]:
        users: dict[Sym, list[Sym]] = {sym: [] for sym in (*self._body.captured, *self._places)}
        for sym in self._places:
            results = [x for block in sym.op.blocks for x in block.results]
            for operand in dict.fromkeys([*sym.op.inputs, *results]):
                users[operand].append(sym)
        return users

    def __getitem__(self, sym: Sym) -> tuple[Sym, ...]:
        """The statements that take `sym` as an operand, or as a result of one of their blocks."""
        return tuple(self._users[sym])

    def is_used(self, sym: Sym) -> bool:
        """Whether `sym` has a user, or the program returns it."""
        return sym in self.counts

    def statements(self, sym: Sym) -> list[Sym]:
        """The statements of its own block that use `sym`, themselves or in their blocks."""
        holders = (x for user in self[sym] for x in (*self.enclosing(user), user))
        return list(dict.fromkeys(x for x in holders if x.scope is sym.scope))

    def leaving(
        self, statements: Sequence[Sym], is_view: Callable[[Sym], bool]
    ) -> tuple[list[Sym], list[Sym]]:
        """What some statements must give to the others: values, and views to take of them again."""
        inside = Counter(x for sym in statements for x in sym.op.inputs)
        for block in (block for sym in statements for block in sym.op.blocks):
            inside += Uses(block).counts
        used = [sym for sym in statements if self.counts[sym] > inside[sym]]
        scope = set(statements)
        found = needed(used, lambda sym: sym.op.inputs if sym in scope and is_view(sym) else ())
        leaving = [sym for sym in statements if sym in found]
        return [x for x in leaving if not is_view(x)], [x for x in leaving if is_view(x)]

    def block(self, sym: Sym) -> Block:
        """The block that defines `sym`, as a statement or as an input."""
        return self._places[sym][0]

    def owner(self, block: Block) -> Sym | None:
        """The statement that has the block, or None for the body."""
        return self._owners.get(block)

    @functools.cached_property
    def _owners(self) -> dict[Block, Sym]:
        return {block: sym for sym in self._places for block in sym.op.blocks}

    def enclosing(self, sym: Sym) -> list[Sym]:
        """The statements whose blocks hold `sym`, outermost first."""
        owner = self._places[sym][1]
        return [] if owner is None else [*self.enclosing(owner), owner]

    def __rich__(self) -> Table:
        returned = dict.fromkeys(self._body.results, ("return",))
        rows = (
            (sym, type(sym.op).__name__, self.enclosing(sym), [*users, *returned.get(sym, ())])
            for sym, users in self._users.items()
        )
        return table("Uses", ("symbol", "defined by", "inside", "used by"), rows)


def needed(
    symbols: Iterable[Sym], through: Callable[[Sym], Iterable[Sym]] = lambda sym: sym.op.uses
) -> set[Sym]:
    """Some symbols and all that they are computed from. `through` gives what one needs directly."""
    found, pending = set(), list(symbols)
    while pending:
        if (sym := pending.pop()) not in found:
            found.add(sym)
            pending += through(sym)
    return found
