"""The loop level: lowering array ops to loops, and the passes that improve loops."""

from graphkit.transformers.loops.array_ops import LowerToLoops
from graphkit.transformers.loops.bounds import RemoveIndexChecks
from graphkit.transformers.loops.by_hand.loop_schedule import LoopSchedule
from graphkit.transformers.loops.carrying import PromoteCells
from graphkit.transformers.loops.cells import ContractArrays, ForwardStores
from graphkit.transformers.loops.interleave import InterleaveRows
from graphkit.transformers.loops.merging import FuseLoops
from graphkit.transformers.loops.parallel import MarkParallel
from graphkit.transformers.loops.pseudocode import format_loops
from graphkit.transformers.loops.queries import pin
from graphkit.transformers.loops.reorder import InterchangeLoops, TileLoops
from graphkit.transformers.loops.virtualize import Virtualize

__all__ = [
    "ContractArrays",
    "ForwardStores",
    "FuseLoops",
    "InterchangeLoops",
    "InterleaveRows",
    "LoopSchedule",
    "LowerToLoops",
    "MarkParallel",
    "PromoteCells",
    "RemoveIndexChecks",
    "TileLoops",
    "Virtualize",
    "format_loops",
    "pin",
]
