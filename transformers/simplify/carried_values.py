"""Simplifying the values that ops pass through their blocks. It asks only `op.flows()`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphkit import Block, Flow, Op, Sym, Transformer, TupleType, Type, VerificationError, unpack
from graphkit.kit import join, refines

_NARROWED_DEPTH = 6  # Each try transforms the inner loops again, with tries of their own.


class CarriedValues(Transformer):
    """Give carried arrays their static shapes, and bypass unchanged and duplicate values.

    What is bypassed is left unused, for `DeadCode`.

    for i in range(n):     ->    for i in range(n):
        s, k = s + k, k              s, k = s + k0, k0
    return s, k                  return s, k0
    """

    def transform_blocks(self, sym: Sym, op: Op) -> Op:
        """Guess that each value keeps its starting type, and widen until the guess holds."""
        # Any other op may constrain the types of its blocks' inputs.
        is_free = op.variadic_flows and len(self.enclosing) < _NARROWED_DEPTH
        flows = (op.flows() or ()) if is_free else ()
        guesses = {f: op.inputs[f.operand].type for f in flows if f.operand is not None}
        while guesses := {f: type for f, type in guesses.items() if _narrows(type, f.targets(op))}:
            types: list[dict[int, Type]] = [{} for _ in op.blocks]
            for flow, type in guesses.items():
                for block, position in flow.inputs:
                    types[block][position] = type
            try:
                trial = op.with_blocks([self.new_block(sym, *x) for x in zip(op.blocks, types)])
            except VerificationError:
                break
            wider = {flow: _widen(type, flow, trial, op) for flow, type in guesses.items()}
            if wider == guesses:
                self.hits["narrowed"] += len(guesses)
                return trial
            guesses = wider
        return super().transform_blocks(sym, op)

    def transform(self, sym: Sym, op: Op) -> Any:
        redundant = _redundant(op) if op.variadic_flows and isinstance(sym.type, TupleType) else {}
        if not redundant:
            return None
        self.hits["bypassed"] += len(redundant)

        def bypass(b: int, block: Block) -> Block:
            def build(inputs: Sequence[Sym]) -> tuple[Sequence[Sym], Any]:
                values = list(inputs)
                for flow, same in redundant.items():
                    for k, (at, position) in enumerate(flow.inputs):
                        if at == b:
                            is_flow = isinstance(same, Flow)
                            values[position] = inputs[same.inputs[k][1]] if is_flow else same  # type: ignore[assignment]
                return inputs, self.inline(block, *values)

            return self.new_block(sym, block, build=build)

        if any(flow.inputs for flow in redundant):
            op = op.with_blocks([bypass(*pair) for pair in enumerate(op.blocks)])
        items = list(unpack(self.mirror(sym, op)))
        for flow, same in redundant.items():
            if flow.output is not None:
                items[flow.output] = items[same.output] if isinstance(same, Flow) else same  # type: ignore[index]
        return tuple(items)


def _narrows(type: Type, targets: list[Sym]) -> bool:
    return bool(targets) and type is not targets[0].type and refines(type, targets[0].type)


def _widen(type: Type, flow: Flow, trial: Op, original: Op) -> Type:
    for source in flow.sources(trial):
        type = join(type, source.type) or flow.targets(original)[0].type
    return type


def _redundant(op: Op) -> dict[Flow, Sym | Flow]:
    """The flows that always hold one outer symbol, or what an earlier flow holds."""
    inside = [block.scope for block in op.blocks]
    found: dict[Flow, Sym | Flow] = {}
    first: dict[Any, Flow] = {}
    for flow in op.flows() or ():
        targets = flow.targets(op)
        sources = flow.sources(op)
        others = set(sources).difference(targets)
        if len(others) == 1 and (only := others.pop()).scope not in inside:
            found[flow] = only
        elif flow.output is not None:
            key = (*map(id, sources), *((b, x.type) for (b, _), x in zip(flow.inputs, targets)))
            if (earlier := first.setdefault(key, flow)) is not flow:
                found[flow] = earlier
    return found
