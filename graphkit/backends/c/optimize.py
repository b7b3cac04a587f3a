"""The passes that take one region from array ops to loops that are ready to print."""

from __future__ import annotations

from collections.abc import Sequence

from graphkit.backends.c.assumptions import AssumeSizes, BufferCarriedArrays
from graphkit.backends.c.temporaries import LimitScratch
from graphkit.ir import Array, Program
from graphkit.passes import Pass, Remark
from graphkit.transformers import DeadCode, Simplify, loops


def optimize(program: Program, exact: bool) -> tuple[Program, list[Remark]]:
    """The region's loops, and a remark on each one that has to run in order."""

    def run(*steps: Pass, then: Sequence[Pass] = ()) -> None:
        """Clean up only after a change: a pass over the program is what costs time here."""
        nonlocal program
        before = program
        for step in steps:
            program = step.run(program)
        for step in then if program is not before else ():
            program = step.run(program)

    arrays = (sym for sym in program.body.defined() if isinstance(sym.type, Array))
    is_static = all(None not in sym.numeric.shape for sym in arrays)
    forward = loops.ForwardStores(), DeadCode()
    run(BufferCarriedArrays())
    run(loops.LowerToLoops(exact=exact, keep_order=False), DeadCode() if is_static else Simplify())
    run(AssumeSizes(), then=[Simplify()])
    run(loops.RemoveIndexChecks())
    run(loops.Virtualize(reorder_loops=False), loops.FuseLoops(keep_parallel=True), then=forward)
    run(loops.ContractArrays(), loops.InterchangeLoops())
    run(loops.PromoteCells(), then=forward)
    run(LimitScratch(), then=[AssumeSizes()])
    run(parallel := loops.MarkParallel(exact=exact), loops.InterleaveRows())
    return program, parallel.remarks
