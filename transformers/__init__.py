"""The standard passes that rewrite programs."""

from graphkit.transformers.code_motion import LoopInvariantCodeMotion
from graphkit.transformers.copy_elision import CopyElision
from graphkit.transformers.loops.carrying import CarryColumns
from graphkit.transformers.lowering import Lower
from graphkit.transformers.powers import ExpandPowers
from graphkit.transformers.schedule import Schedule
from graphkit.transformers.simplify.common_subexpressions import CommonSubexpressions
from graphkit.transformers.simplify.constant_folding import ConstantFolding
from graphkit.transformers.simplify.dead_code import DeadCode
from graphkit.transformers.simplify.sweep import Simplify
from graphkit.transformers.subroutines.inlining import Inline
from graphkit.transformers.tiling.masks import SelectMasked
from graphkit.transformers.tiling.strategy import Fuse
from graphkit.transformers.unrolling import Unroll
from graphkit.transformers.vectorize.strategy import Vectorize

__all__ = [
    "CarryColumns",
    "CommonSubexpressions",
    "ConstantFolding",
    "CopyElision",
    "DeadCode",
    "ExpandPowers",
    "Fuse",
    "Inline",
    "LoopInvariantCodeMotion",
    "Lower",
    "Schedule",
    "SelectMasked",
    "Simplify",
    "Unroll",
    "Vectorize",
]
