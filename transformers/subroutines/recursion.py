"""Recursion as a loop with a stack.

The bodies of functions that call each other are cut at those calls into *pieces*. One loop runs a
piece in each turn. A call pushes what its caller still needs, and a return pops the next piece.

    def f(n):                  ->    while piece != DONE:
        if n == 0: return 1              if piece == ENTER:
        return n * f(n - 1)                  if n == 0: piece, value = stack.pop(), 1
                                             else: frames.append(n); stack.append(RESUME); n -= 1
                                         else:
                                             piece, value = stack.pop(), frames.pop() * value
"""

from __future__ import annotations

import functools
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from graphkit import (
    Block,
    PlannedTransformer,
    Program,
    Sym,
    TupleType,
    Type,
    as_sym,
    convert,
    emit,
    index,
    ops,
    trace_block,
    unpack,
)
from graphkit.kit import RecursionLimit, Summary, copy_statements, located, mirror
from graphkit.ops import containers
from graphkit.transformers.subroutines.cutting import Descent, Fork, Jump, Piece, Pieces, summary_of

_DONE = -1
Copies = dict[Sym, Sym]


class RemoveCalls(PlannedTransformer):
    """Inline every call, and run each recursion as a loop, for what knows nothing of functions."""

    def plan(self, program: Program) -> bool:
        return bool(program.functions)

    def transform_block(self, block: Block, inputs: Sequence[Sym]) -> Any:
        copies = dict(zip(block.inputs, inputs))
        _copy([x for x, op in block if not isinstance(op, ops.Function | ops.Define)], copies)
        return [copies[sym] for sym in block.results]


def without_calls(callee: Summary, args: Sequence[Sym]) -> Sym:
    """Emit what a call does, with no call in it. `Refusal` says why that cannot be done."""
    if callee.recursive:
        return _Machine(Pieces(callee), args).run()
    copies = dict(zip(callee.body.inputs, args))
    _copy(callee.body.symbols, copies)
    results = [copies[sym] for sym in callee.body.results]
    return results[0] if len(results) == 1 else as_sym(tuple(results))


def _copy(symbols: Sequence[Sym], copies: Copies) -> None:
    for sym in symbols:
        op = sym.op
        if isinstance(op, ops.Invoke):
            with located(sym):
                copies[sym] = without_calls(summary_of(op), [_value(x, copies) for x in op.args])
        else:
            op = op.map_inputs(lambda x: _value(x, copies))
            blocks = [_copied_block(block, copies) for block in op.blocks]
            copies[sym] = mirror(sym, op.with_blocks(blocks) if blocks else op, True)


def _copied_block(block: Block, copies: Copies) -> Block:
    def build(*inputs: Sym) -> list[Sym]:
        inner = copies | dict(zip(block.inputs, inputs))
        for old, new in zip(block.inputs, inputs):
            new.inherit(old)
        _copy(block.symbols, inner)
        return [_value(sym, inner) for sym in block.results]

    return trace_block(build, *(sym.type for sym in block.inputs))


def _value(sym: Sym, copies: Copies) -> Sym:
    """A constant is made again in each piece that uses it."""
    if sym not in copies:
        copy_statements([sym], copies)
    return copies[sym]


def _leaves(type: Type) -> list[Type]:
    is_tuple = isinstance(type, TupleType)
    return [x for item in type.items for x in _leaves(item)] if is_tuple else [type]  # type: ignore[attr-defined]


def _flat(value: Sym) -> list[Sym]:
    is_tuple = isinstance(value.type, TupleType)
    return [x for item in unpack(value) for x in _flat(item)] if is_tuple else [value]


def _whole(type: Type, values: Iterator[Sym]) -> Sym:
    is_tuple = isinstance(type, TupleType)
    return as_sym(tuple(_whole(item, values) for item in type.items)) if is_tuple else next(values)  # type: ignore[attr-defined]


class _Machine:
    """The loop carries the number of the next piece, the limit on depth, and *registers*.

    The pieces share the registers: each takes its own values from the first ones of their types.
    """

    def __init__(self, pieces: Pieces, args: Sequence[Sym]) -> None:
        self.pieces, self.entry = pieces, pieces.entry
        self.args = list(map(convert, args, (x.type for x in pieces.callee.body.inputs)))
        self.fixed = {sym: self.args[at] for sym, at in pieces.fixed.items()}
        self.numbers = {piece: number for number, piece in enumerate(pieces.states)}
        needs = Counter[Type]()
        for types in [*map(self._taken_by, pieces.states), [pieces.result]]:
            needs |= Counter(x for type in types for x in _leaves(type))
        self.registers = list(needs.elements())
        self.pending = emit(containers.MakeCollection(containers.ListType(index)))
        self.frames = {
            piece: emit(
                containers.MakeCollection(
                    containers.ListType(TupleType(tuple(x.type for x in live)))
                )
            )
            for piece in pieces.resumed
            if (live := pieces.live[piece])
        }

    def _parameters(self, piece: Piece) -> list[Sym]:
        """After a call, all but its result comes from the stack."""
        own = [x for x in piece.inputs if x not in self.fixed]
        return own if piece in self.pieces.resumed else [*own, *self.pieces.live[piece]]

    def _taken_by(self, piece: Piece) -> list[Type]:
        return [sym.type for sym in self._parameters(piece)]

    def run(self) -> Sym:
        emit(containers.Append(self.pending, _DONE))
        copies = dict(zip(self.entry.inputs, self.args))
        start = self._go(self.entry, copies, as_sym(sys.getrecursionlimit()))

        def turn(number: Sym, limit: Sym, *registers: Sym) -> tuple[Sym, ...]:
            following = self._dispatch(self.pieces.states, number, limit, registers)
            return (*following, following[0] > _DONE)

        body = trace_block(turn, index, index, *self.registers)
        _, _, *registers = unpack(emit(ops.While(True, start, body)))
        return self._read([self.pieces.result], registers)[0]

    def _dispatch(
        self, states: Sequence[Piece], number: Sym, limit: Sym, registers: Sequence[Sym]
    ) -> Sequence[Sym]:
        if len(states) > 1:
            halves = states[: len(states) // 2], states[len(states) // 2 :]
            sides = (functools.partial(self._dispatch, x, number, limit, registers) for x in halves)
            return ops.cond(number < self.numbers[halves[1][0]], *sides)
        (piece,) = states
        if piece not in self.pieces.heads:
            return self._enter(piece, limit, registers)

        def turn(_: Sym, limit: Sym, *registers: Sym) -> tuple[Sym, ...]:
            following = self._enter(piece, limit, registers)
            return (*following, following[0] == self.numbers[piece])

        # Iterations that make no call stay in a loop of their own.
        body = trace_block(turn, index, index, *self.registers)
        return unpack(emit(ops.While(True, [number, limit, *registers], body)))

    def _enter(self, piece: Piece, limit: Sym, registers: Sequence[Sym]) -> Sequence[Sym]:
        copies = self.fixed | dict(
            zip(self._parameters(piece), self._read(self._taken_by(piece), registers))
        )
        if piece in self.frames:
            copies.update(
                zip(
                    self.pieces.live[piece],
                    unpack(emit(containers.PopItem(self.frames[piece], -1))),
                )
            )
        return self._run(piece, copies, limit)

    def _run(self, piece: Piece, copies: Copies, limit: Sym) -> Sequence[Sym]:
        """Emit a piece, and give what the loop carries after it."""
        _copy(piece.statements, copies)
        match piece.exit:
            case Fork(test, then, otherwise):
                sides = (
                    functools.partial(self._run, x, dict(copies), limit) for x in (then, otherwise)
                )
                return ops.cond(_value(test, copies), *sides)
            case Jump(None, (result,), type):
                following = emit(containers.PopItem(self.pending, -1))
                return [following, limit, *self._written([convert(_value(result, copies), type)])]
            case Jump(target, values) if target is not None:
                copies |= dict(zip(target.inputs, [_value(x, copies) for x in values]))
                is_apart = target in self.numbers
                return (
                    self._go(target, copies, limit)
                    if is_apart
                    else self._run(target, copies, limit)
                )
            case Descent(statement, target, values, after):
                with located(statement):
                    limit = self._push(after, copies, limit)
                return self._go(
                    target, dict(zip(target.inputs, (_value(x, copies) for x in values))), limit
                )
        raise AssertionError(piece.exit)

    def _push(self, after: Piece, copies: Copies, limit: Sym) -> Sym:
        """The limit is read again before it is enforced, as the user may have raised it."""
        depth = emit(containers.Length(self.pending))

        def checked() -> list[Sym]:
            now = emit(RecursionLimit())
            emit(ops.Check(depth < now, "maximum recursion depth exceeded", RecursionError))
            return [now]

        (limit,) = ops.cond(depth < limit, lambda: [limit], checked)
        if after in self.frames:
            frame = tuple(convert(copies[sym], sym.type) for sym in self.pieces.live[after])
            emit(containers.Append(self.frames[after], frame))  # type: ignore[arg-type]
        emit(containers.Append(self.pending, self.numbers[after]))
        return limit

    def _go(self, piece: Piece, copies: Copies, limit: Sym) -> list[Sym]:
        values = [convert(copies[sym], sym.type) for sym in self._parameters(piece)]
        return [as_sym(self.numbers[piece]), limit, *self._written(values)]

    def _written(self, values: Sequence[Sym]) -> list[Sym]:
        """What the registers hold, to hand these values on."""
        left = [x for value in values for x in _flat(value)]

        def first(type: Type) -> Sym:
            at = next((at for at, x in enumerate(left) if x.type is type), None)
            return emit(ops.Undefined(type)) if at is None else left.pop(at)

        return [first(type) for type in self.registers]

    def _read(self, types: Sequence[Type], registers: Sequence[Sym]) -> list[Sym]:
        left = list(registers)

        def first(type: Type) -> Sym:
            return left.pop(next(at for at, x in enumerate(left) if x.type is type))

        return [_whole(type, map(first, _leaves(type))) for type in types]
