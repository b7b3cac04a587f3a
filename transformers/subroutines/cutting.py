"""Cutting functions that call each other into pieces, which end at a branch, a join or a call."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from graphkit import Block, Op, Refusal, Sym, TupleType, Type, constant, index, ops, pybool, unit
from graphkit.kit import Summary, callees_of, is_standard, needed

_SHORT_PIECE = 12  # Statements that are copied to where a path joins, to save a turn of the loop.


class Jump(NamedTuple):
    """Go on with `target` on these values. With none, return the one value as a `type`."""

    target: Piece | None
    values: Sequence[Sym]
    type: Type = unit


class Fork(NamedTuple):
    test: Sym
    then: Piece
    otherwise: Piece


class Descent(NamedTuple):
    statement: Sym
    target: Piece
    values: Sequence[Sym]
    after: Piece


Exit: TypeAlias = Jump | Fork | Descent


@dataclass(eq=False)
class Piece:
    exit: Exit
    statements: list[Sym] = field(default_factory=list)
    inputs: Sequence[Sym] = ()

    @property
    def following(self) -> list[Piece]:
        """Those that come next in the same function."""
        match self.exit:
            case Fork(_, then, otherwise):
                return [then, otherwise]
            case Descent(after=after):
                return [after]
        return [] if self.exit.target is None else [self.exit.target]


def summary_of(call: ops.Invoke) -> Summary:
    known = call.function.get(Summary)
    if known is None:
        raise Refusal(f"the body of {call.callee} is not known")
    return known


class Pieces:
    """Those of a recursive function, and of the others that call it back.

    `states` are the pieces that start a turn of the loop, `resumed` those that follow a call, and
    `heads` those that test whether a loop of the function's own runs again. `live` has what each
    piece needs from before it. `fixed` has the parameters that only ever hold one argument of the
    first call, with its position.
    """

    def __init__(self, callee: Summary) -> None:
        self.callee = callee
        self._all: list[Piece] = []
        self.heads: list[Piece] = []
        self._entries = {body: self._piece(Jump(None, ())) for body in _cycle_of(callee.body)}
        for body, entry in self._entries.items():
            result = _result_of(body)
            first = self._cut(
                [*body.symbols, *[result] * (len(body.results) != 1)],
                Jump(None, [result], self._declared(body)),
            )
            entry.inputs, entry.exit = body.inputs, Jump(first, ())
        self.entry, self.result = self._entries[callee.body], self._declared(callee.body)
        self.resumed = [x.exit.after for x in self._all if isinstance(x.exit, Descent)]
        self.fixed = self._fixed()
        self.live = self._live()
        ways = Counter(x for piece in self._all for x in piece.following)
        joins = [x for x in self._all if ways[x] > 1 and not self._is_short_ending(x)]
        self.states = list(dict.fromkeys([*self._entries.values(), *self.resumed, *joins]))

    def _is_short_ending(self, piece: Piece) -> bool:
        size = sum(1 + sum(len(block.defined()) for block in x.op.blocks) for x in piece.statements)
        return (
            isinstance(piece.exit, Jump)
            and size <= _SHORT_PIECE
            and all(x in self.heads or self._is_short_ending(x) for x in piece.following)
        )

    def _declared(self, body: Block) -> Type:
        """The type of a call of one of the functions."""
        calls = (x for each in self._entries for x, op in each.walk() if isinstance(op, ops.Invoke))
        return next(x.type for x in calls if summary_of(x.op).body is body)  # type: ignore[arg-type]

    def _piece(
        self, exit: Exit, statements: Sequence[Sym] = (), inputs: Sequence[Sym] = ()
    ) -> Piece:
        self._all.append(Piece(exit, list(statements), inputs))
        return self._all[-1]

    def _calls_back(self, op: Op) -> bool:
        if isinstance(op, ops.Invoke):
            return summary_of(op).body in self._entries
        return any(self._calls_back(inner) for block in op.blocks for _, inner in block)

    def _cut(self, symbols: Sequence[Sym], exit: Exit) -> Piece:
        piece = self._piece(exit)
        for sym in reversed(symbols):
            if self._calls_back(sym.op):
                piece.inputs = [sym]
                piece = self._opened(sym, piece)
            else:
                piece.statements.insert(0, sym)
        return piece

    def _opened(self, sym: Sym, after: Piece) -> Piece:
        """The first piece of a statement with a call in it."""
        op = sym.op
        if isinstance(op, ops.Invoke):
            return self._piece(Descent(sym, self._entries[summary_of(op).body], op.args, after))
        if not isinstance(op, ops.If | ops.For | ops.While) or not is_standard(op):
            raise Refusal(f"a function calls itself from inside {type(op).__name__}")
        if isinstance(op, ops.If):
            then, otherwise = (self._leaving(x.symbols, x.results, sym, after) for x in op.blocks)
            return self._piece(Fork(op.condition, then, otherwise))
        return self._loop(sym, op, after)

    def _leaving(
        self, symbols: Sequence[Sym], results: Sequence[Sym], owner: Sym, after: Piece
    ) -> Piece:
        whole = _made(owner, ops.MakeTuple(results), owner.type)
        return self._cut([*symbols, whole], Jump(after, [whole]))

    def _loop(self, sym: Sym, op: ops.For | ops.While, after: Piece) -> Piece:
        body, going = op.body, _made(sym, ops.Undefined(pybool), pybool)
        head = self._piece(Jump(None, ()), inputs=[going, *body.inputs])
        self.heads.append(head)
        truth = _made(sym, ops.Const(True), pybool)
        results = list(body.results[: len(op.inits)])
        if isinstance(op, ops.While):
            first, again, extra, test = (
                [op.condition, *op.inits],
                [body.results[-1], *results],
                [],
                going,
            )
        else:
            following = _made(sym, ops.Add(op.iterator, op.step), index)
            first, again = (
                [truth, op.start, *op.inits],
                [truth if op.keep_going is None else op.keep_going, following, *results],
            )
            head.statements, extra = _has_more(sym, op, going), [following]
            test = head.statements[-1]
        inside = self._cut([*body.symbols, *extra], Jump(head, again))
        head.exit = Fork(test, inside, self._leaving((), op.carried, sym, after))
        return self._piece(Jump(head, first))

    def _fixed(self) -> dict[Sym, int]:
        held: dict[Sym, int | None] = {x: at for at, x in enumerate(self.entry.inputs)}
        parameters = {x for entry in self._entries.values() for x in entry.inputs}
        calls = [x.exit for x in self._all if isinstance(x.exit, Descent)]
        while True:
            before = dict(held)
            for parameter, arg in (pair for x in calls for pair in zip(x.target.inputs, x.values)):
                if arg in held or arg not in parameters:
                    given = held.get(arg) if arg.type is parameter.type else None
                    held[parameter] = given if held.get(parameter, given) == given else None
            if held == before:
                return {sym: at for sym, at in held.items() if at is not None}

    def _live(self) -> dict[Piece, list[Sym]]:
        live: dict[Piece, dict[Sym, None]] = {piece: {} for piece in self._all}
        before = -1
        while (count := sum(map(len, live.values()))) > before:
            before = count
            for piece, found in live.items():
                own = {*piece.inputs, *piece.statements, *self.fixed}
                used = [x for sym in piece.statements for x in sym.op.uses]
                used += [piece.exit.test] if isinstance(piece.exit, Fork) else piece.exit.values
                used += [x for other in piece.following for x in live[other]]
                found.update((x, None) for x in used if x not in own and _is_variable(x))
        return {piece: list(found) for piece, found in live.items()}


def _is_variable(sym: Sym) -> bool:
    return constant(sym) is None and not isinstance(sym.type, ops.Prototype)


def _cycle_of(body: Block) -> list[Block]:
    """The bodies that one reaches, and that reach it."""

    def callees(block: Block) -> list[Block]:
        return [known.body for x in callees_of(block) if (known := x.get(Summary))]

    def reached(start: Block) -> set[Block]:
        return needed(callees(start), callees)  # type: ignore[arg-type,return-value]

    return sorted((x for x in reached(body) if body in reached(x)), key=lambda x: x.scope.time)


def _made(beside: Sym, op: Op, type: Type) -> Sym:
    """A statement that is in no block. The pieces only copy it."""
    return Sym(type, op, beside.scope, "", beside.location)


def _result_of(body: Block) -> Sym:
    if len(body.results) == 1:
        return body.results[0]
    return Sym(
        TupleType(tuple(x.type for x in body.results)), ops.MakeTuple(body.results), body.scope
    )


def _has_more(loop: Sym, op: ops.For, going: Sym) -> list[Sym]:
    """The statements that test whether a counted loop runs again. The last is the test."""
    zero = _made(loop, ops.Const(0), index)

    def test(kind: type[ops.Binary], a: Sym, b: Sym) -> Sym:
        found.append(_made(loop, kind(a, b), pybool))
        return found[-1]

    found: list[Sym] = []
    moves = test(ops.NotEqual, op.step, zero)
    found.append(_made(loop, ops.Check(moves, "range() arg 3 must not be zero", ValueError), unit))
    rising = test(
        ops.BitAnd, test(ops.Greater, op.step, zero), test(ops.Less, op.iterator, op.stop)
    )
    falling = test(
        ops.BitAnd, test(ops.Less, op.step, zero), test(ops.Greater, op.iterator, op.stop)
    )
    test(ops.BitAnd, going, test(ops.BitOr, rising, falling))
    return found
