"""A program: a block, and how it is called."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from graphkit.ir.aliases import Aliases, History, Roots
from graphkit.ir.blocks import Block
from graphkit.ir.call_effects import summarise
from graphkit.ir.flatten import flatten, unflatten
from graphkit.ir.op import Op
from graphkit.ir.printer import block_lines, format_declaration, format_dotted, format_value
from graphkit.ir.subprograms import Function, definitions_in
from graphkit.ir.symbol import Sym, tick
from graphkit.ir.trees import exact_key, leaves, map_tree


class Program:
    """An immutable program. Programs are equal by structure, whatever their names.

    `returns` is the shape of what a call returns, with `...` for each result; None means nothing,
    the one result, or a tuple of them. `overlaps` holds the pairs of inputs that may share memory.
    `hidden` maps inputs that callers do not pass, such as global arrays, to their values.
    """

    def __init__(
        self,
        body: Block,
        name: str = "program",
        returns: Any = None,
        overlaps: Iterable[tuple[Sym, Sym]] = (),
        hidden: Mapping[Sym, Any] | None = None,
    ) -> None:
        self.body = body
        self.name = name
        self.returns = None if exact_key(returns) == exact_key(self._default) else returns
        if type(returns) is not tuple and isinstance(returns, tuple):
            self.returns = returns  # A named tuple.
        self.overlaps = tuple(overlaps)
        self.hidden = dict(hidden or {})
        self.analyses: dict[Any, Any] = {}
        _make_unique(body.defined())
        self._bodies = definitions_in(body)
        if self._bodies:
            summarise(body, self.overlaps, self._bodies)

    @property
    def functions(self) -> dict[str, Block]:
        """The body of each function, by name."""
        return {x.op.name: body for x, body in self._bodies.items() if isinstance(x.op, Function)}

    @property
    def inputs(self) -> tuple[Sym, ...]:
        return self.body.inputs

    @property
    def results(self) -> tuple[Sym, ...]:
        return self.body.results

    @property
    def _default(self) -> Any:
        count = len(self.results)
        return None if count == 0 else ... if count == 1 else (...,) * count

    def pack(self, results: Sequence[Any]) -> Any:
        """Arrange a value for each result in the way that a call returns them."""
        remaining = iter(results)
        shape = self._default if self.returns is None else self.returns
        return map_tree(lambda leaf: next(remaining) if leaf is ... else leaf, shape)

    def with_body(self, body: Block, inputs: Mapping[Sym, Sym], added: int = 0) -> Program:
        """A program that is called like this one. `inputs` maps this one's to those of `body`.

        The last `added` results are returned after what this one returns.
        """
        returns = self.returns
        if added and returns is not None:
            returns = (*(returns if type(returns) is tuple else [returns]), *[...] * added)
        fits = sum(leaf is ... for leaf in leaves(returns)) == len(body.results)
        return Program(
            body,
            self.name,
            returns if fits else None,
            [(inputs[a], inputs[b]) for a, b in self.overlaps if a in inputs and b in inputs],
            {inputs[sym]: value for sym, value in self.hidden.items() if sym in inputs},
        )

    def walk(self) -> Iterator[tuple[Sym, Op]]:
        """Every statement at any depth: an op, then its blocks. Functions come first."""
        return self.body.walk()

    @functools.cached_property
    def _by_name(self) -> dict[str, Sym]:
        return {sym.name: sym for sym in self.body.defined()}

    def __getitem__(self, name: str) -> Sym:
        if name not in self._by_name:
            raise KeyError(f"{self.name} has no symbol named {name!r}")
        return self._by_name[name]

    def __contains__(self, item: str | Sym) -> bool:
        if isinstance(item, Sym):
            return self._by_name.get(item.name) is item
        return item in self._by_name

    @functools.cached_property
    def aliases(self) -> Aliases:
        return Aliases.of(self.body, self.overlaps)

    @functools.cached_property
    def history(self) -> History:
        history = History(self.aliases)
        history.record_block(self.body)
        return history

    @functools.cached_property
    def escaping(self) -> Roots:
        """The memory that a caller sees: that of the inputs and the results, of functions too."""
        bodies = self.body, *self._bodies.values()
        return self.aliases.all_roots(x for body in bodies for x in body.inputs + body.results)

    @functools.cached_property
    def _key(self) -> Hashable:
        """What equal programs have in common."""
        body, numbers = flatten(self.body, lambda sym: sym.type, exact_key)
        overlaps = frozenset(frozenset((numbers[a], numbers[b])) for a, b in self.overlaps)
        hidden = frozenset(
            (numbers[sym], exact_key(x.bit_generator.state if hasattr(x, "bit_generator") else x))
            for sym, x in self.hidden.items()
        )
        return body, exact_key(self.pack([...] * len(self.results))), overlaps, hidden

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Program) and self._key == other._key)

    def __hash__(self) -> int:
        return hash(self._key)

    def __reduce__(self) -> tuple[Any, ...]:
        body, numbers = flatten(self.body)
        overlaps = [(numbers[a], numbers[b]) for a, b in self.overlaps]
        hidden = {numbers[sym]: value for sym, value in self.hidden.items()}
        return _restored, (self.name, self.returns, body, overlaps, hidden)

    def __str__(self) -> str:
        return format_program(self)

    def __repr__(self) -> str:
        return f"<Program {self.name} of {sum(1 for _ in self.walk())} statements>"


def program_lines(program: Program, brief: bool = False) -> Iterator[tuple[Sym | None, str]]:
    hidden = {sym: f" = {format_value(value, brief)}" for sym, value in program.hidden.items()}
    inputs = (format_declaration(sym) + hidden.get(sym, "") for sym in program.inputs)
    header = f"program {format_dotted(program.name)}({', '.join(inputs)})"
    if program.overlaps:
        header += f" overlaps {format_value(list(program.overlaps))}"
    if program.returns is not None:
        header += f" returns {format_value(program.returns)}"
    yield None, header + " {"
    yield from block_lines(program.body, "  ", "return", brief)
    yield None, "}"


def format_program(program: Program, brief: bool = False) -> str:
    return "\n".join(line for _, line in program_lines(program, brief))


def window(program: Program, sym: Sym, radius: int = 3) -> str:
    """The lines around one statement, with an arrow at it and its source line."""
    lines = list(program_lines(program, brief=True))
    at = next((number for number, (defined, _) in enumerate(lines) if defined is sym), 0)
    shown = [
        f"{'>' if number == at else ' '} {lines[number][1][:200]}"
        for number in range(max(at - radius, 0), min(at + radius + 1, len(lines)))
    ]
    if sym.location is not None:
        shown.append(f"  from {sym.location}    {sym.location.text}")
    return "\n".join(shown)


def _restored(name: str, returns: Any, records: Any, overlaps: Any, hidden: Any) -> Program:
    body, symbols = unflatten(records)
    pairs = [(symbols[a], symbols[b]) for a, b in overlaps]
    return Program(body, name, returns, pairs, {symbols[at]: x for at, x in hidden.items()})


def _make_unique(symbols: list[Sym]) -> None:
    """Give each symbol a name and an id of its own. The older symbol keeps a contested name."""
    owners: dict[str, Sym] = {}
    ids: set[int] = set()
    nameless = []
    for sym in symbols:
        if sym.id in ids:
            sym.id = tick()
        ids.add(sym.id)
        owner = owners.setdefault(sym.name, sym) if sym.name else None
        if owner is not sym:
            if owner is not None and sym.id < owner.id:
                owners[sym.name], sym = sym, owner
            nameless.append(sym)
    fresh: dict[str, Iterator[str]] = {}
    for sym in nameless:
        names = fresh.get(sym.name)
        if names is None:
            stem, _, suffix = sym.name.rpartition("_")
            stem = stem if stem and suffix.isdigit() else sym.name
            stem = f"{stem}_" if stem else "t"
            names = fresh[sym.name] = map(stem.__add__, map(str, itertools.count(1)))
        while (name := next(names)) in owners:
            pass
        sym.name = name
        owners[name] = sym
