"""The verifier: every symbol is defined once and before its uses, and every op fits its class."""

from __future__ import annotations

from graphkit.ir.blocks import Block
from graphkit.ir.errors import VerificationError
from graphkit.ir.inference import infer
from graphkit.ir.linking import misplaced
from graphkit.ir.program import Program, window
from graphkit.ir.symbol import Sym


def verify(program: Program) -> None:
    """Raise `VerificationError`, with a window of the IR, at the first thing that is wrong."""
    visible: set[Sym] = set()
    seen: set[Block] = set()

    def check(block: Block) -> None:
        if block in seen:
            raise VerificationError("a block is used twice; gk.inline makes a copy of one")
        seen.add(block)
        visible.update(block.inputs)
        for sym in block.symbols:
            op = sym.op
            for inner in op.blocks:
                check(inner)
            try:
                if not visible.issuperset(op.inputs):
                    require_visible(op.inputs)
                if (inferred := infer(op)) is not sym.type:
                    raise VerificationError(f"{sym} is {sym.type}, but its op gives {inferred}")
            except VerificationError as error:
                error.add_context(window(program, sym))
                raise
            visible.add(sym)
        require_visible(block.results)
        visible.difference_update(block.inputs, block.symbols)

    def require_visible(symbols: tuple[Sym, ...]) -> None:
        for sym in symbols:
            if sym not in visible:
                raise VerificationError(f"{sym!r} is used where it is not defined")

    check(program.body)
    if (fault := misplaced(program)) is not None:
        raise VerificationError(f"{fault[1]}\n{window(program, fault[0])}")
