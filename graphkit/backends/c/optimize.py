"""The passes that take one region from array ops to loops that are ready to print."""

from __future__ import annotations

from graphkit.backends.c.assumptions import AssumeSizes, BufferCarriedArrays
from graphkit.ir import Program
from graphkit.passes import Pass, Remark
from graphkit.transformers import DeadCode, Simplify, loops


def optimize(program: Program, exact: bool) -> tuple[Program, list[Remark]]:
    """The region's loops, and what the passes had to say about them."""
    remarks: list[Remark] = []

    def run(step: Pass, *clean_up: Pass) -> None:
        nonlocal program
        before, program = program, step.run(program)
        remarks.extend(step.remarks)
        for other in clean_up if program is not before else ():
            program = other.run(program)

    run(BufferCarriedArrays())
    run(loops.LowerToLoops(exact=exact, keep_order=False), Simplify())
    run(AssumeSizes(), Simplify())
    run(loops.RemoveIndexChecks(), DeadCode())
    run(loops.Virtualize(reorder_loops=False), loops.ForwardStores(), DeadCode())
    run(loops.FuseLoops(keep_parallel=True), loops.ForwardStores(), DeadCode())
    run(loops.ContractArrays())
    run(loops.InterchangeLoops())
    run(loops.PromoteCells(), loops.ForwardStores(), DeadCode())
    run(loops.MarkParallel(exact=exact))
    return program, remarks
