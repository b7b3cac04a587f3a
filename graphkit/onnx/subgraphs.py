"""`If`, `Loop` and `Scan`, whose graphs are blocks. Each gives a tuple of its outputs."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import graphkit as gk
from graphkit import Flow, Sym, kit, ops
from graphkit.onnx.nodes import OnnxOp
from graphkit.onnx.tensors import value_of

_Body = Callable[..., tuple[Any, ...]]


class WithGraphs(OnnxOp):
    """The family of ops with blocks. The reference cannot call a block, so these run themselves."""

    def node_outputs(self) -> tuple[bool, ...]:
        return (True,) * len(self.output_types)

    def infer(self) -> gk.Type:
        return gk.TupleType(self.output_types)


class Branching(WithGraphs):
    exclusive = True

    @functools.cached_property
    def output_types(self) -> tuple[gk.Array, ...]:
        if len(self.then_branch.results) != len(self.else_branch.results):
            raise gk.VerificationError("both branches must give the same number of outputs")
        _array_types(self.else_branch.results)
        return _array_types(self.then_branch.results)

    def flows(self) -> list[Flow]:
        count = min(len(block.results) for block in self.blocks)
        return [Flow(None, ((0, k), (1, k)), (), k) for k in range(count)]

    def controls(self) -> list[Sym]:
        return [self.cond]

    def evaluate(self, cond: Any, then_branch: _Body, else_branch: _Body) -> Any:
        return then_branch() if cond.item() else else_branch()

    def simplify(self) -> Any:
        if (known := value_of(self.cond)) is None or known.size != 1:
            return None
        return _results(self.then_branch if known.item() else self.else_branch)

    def lower(self) -> Any:
        test = ops.as_scalar(np.reshape(self.cond, ()))
        return ops.cond(
            test, lambda: _results(self.then_branch), lambda: _results(self.else_branch)
        )


class Looping(WithGraphs):
    """The body takes a count, a condition and the carried values.

    It gives the next condition, the next carried values, and one item of each scan output.
    """

    @functools.cached_property
    def output_types(self) -> tuple[gk.Array, ...]:
        count, body = len(self.v_initial), self.body
        if len(body.inputs) != count + 2 or len(body.results) <= count:
            raise gk.VerificationError(f"the body must pass on a condition and {count} values")
        own = _array_types([*body.inputs[:2], body.results[0]])
        if [x.dtype for x in own] != [np.int64, np.bool_, np.bool_]:
            raise gk.VerificationError("the count must be int64, and the conditions bool")
        items = _array_types(body.results[count + 1 :])
        return _array_types(body.inputs[2:]) + tuple(_stacked_type(x, None, 0) for x in items)

    def flows(self) -> list[Flow]:
        return [Flow(k, ((0, k + 1),), ((0, k + 2),), k) for k in range(len(self.v_initial))]

    def controls(self) -> list[Sym]:
        return [*self.inputs[len(self.v_initial) :], self.body.results[0]]

    def evaluate(self, carried: Any, body: _Body, most: Any, cond: Any) -> Any:
        count, rows = len(carried), []
        going = cond is None or cond.item()
        counter, flag = ((1,) * x.ndim for x in self.body.inputs[:2])
        for step in itertools.count() if most is None else range(most.item()):
            if not going:
                break
            again, *results = body(np.full(counter, step, np.int64), np.ones(flag, bool), *carried)
            going, carried = again.item(), results[:count]
            rows.append(results[count:])
        types = self.output_types[count:]
        return *carried, *(_stacked([row[k] for row in rows], x, 0) for k, x in enumerate(types))


class Scanning(WithGraphs):
    """The body takes the states and one item of each scan input.

    It gives the next states, and one item of each scan output.
    """

    @property
    def state_count(self) -> int:
        return len(self.inputs) - int(self.num_scan_inputs)

    @functools.cached_property
    def output_types(self) -> tuple[gk.Array, ...]:
        count, body = self.state_count, self.body
        if not 0 <= count < len(self.inputs) == len(body.inputs) or len(body.results) < count:
            raise gk.VerificationError("the body must take each input, and pass on the states")
        scanned = list(zip(self.inputs[count:], _padded(self.scan_input_axes)))
        for (sym, axis), item in zip(scanned, body.inputs[count:]):
            if not kit.refines(item_type(sym, axis), item.type):
                raise gk.VerificationError(f"the items of {sym.type} are not {item.type}")
        lengths = {sym.numeric.shape[axis] for sym, axis in scanned} - {None}
        if len(lengths) > 1:
            raise gk.VerificationError("the scan inputs differ in length")
        length = lengths.pop() if lengths else None
        items = zip(_array_types(body.results[count:]), _padded(self.scan_output_axes))
        stacked = tuple(_stacked_type(item, length, axis) for item, axis in items)
        return _array_types(body.inputs[:count]) + stacked

    def flows(self) -> list[Flow]:
        return [Flow(k, ((0, k),), ((0, k),), k) for k in range(self.state_count)]

    def controls(self) -> list[Sym]:
        return list(self.inputs[self.state_count :])

    def evaluate(self, values: Any, body: _Body) -> Any:
        count, rows = self.state_count, []
        ways = zip(_padded(self.scan_input_axes), _padded(self.scan_input_directions))
        sequences = [
            np.moveaxis(x, axis, 0)[:: -1 if backward else 1]
            for x, (axis, backward) in zip(values[count:], ways)
        ]
        if len(set(map(len, sequences))) > 1:
            raise gk.ConstraintError("Scan requires that its scan inputs have equal lengths")
        states = values[:count]
        for step in range(len(sequences[0])):
            results = body(*states, *(x[step, ...].copy() for x in sequences))
            states = results[:count]
            rows.append(results[count:])
        ways = zip(_padded(self.scan_output_axes), _padded(self.scan_output_directions))
        outputs = [
            _stacked([row[k] for row in rows[:: -1 if backward else 1]], type, axis)
            for k, (type, (axis, backward)) in enumerate(zip(self.output_types[count:], ways))
        ]
        return *states, *outputs


FAMILIES = {"If": Branching, "Loop": Looping, "Scan": Scanning}


def item_type(sym: Sym, axis: int) -> gk.Array:
    """The type of what a scan takes from a tensor at each step."""
    shape = list(sym.numeric.shape)
    del shape[_within(axis, len(shape))]
    return gk.Array(sym.dtype, tuple(shape))


def _stacked_type(item: gk.Array, length: int | None, axis: int) -> gk.Array:
    at = _within(axis, len(item.shape) + 1)
    return gk.Array(item.dtype, (*item.shape[:at], length, *item.shape[at:]))


def _within(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise gk.VerificationError("it requires that each axis is within the rank")
    return axis % rank


def _stacked(items: list[Any], type: gk.Array, axis: int) -> gk.NDArray:
    return np.stack(items, axis) if items else np.empty([n or 0 for n in type.shape], type.dtype)


def _padded(given: Sequence[int] | None) -> Any:
    """An attribute with an entry for each scan input or output, all 0 by default."""
    return itertools.chain(given or (), itertools.repeat(0))


def _array_types(symbols: Sequence[Sym]) -> tuple[gk.Array, ...]:
    types = tuple(sym.type for sym in symbols if isinstance(sym.type, gk.Array))
    if len(types) < len(symbols):
        raise gk.VerificationError("its blocks must take and give arrays")
    return types


def _results(block: gk.Block) -> tuple[Sym, ...]:
    return kit.copy_block(block, (), {})
