"""The standard passes that rewrite programs."""

from graphkit.transformers.code_motion import LoopInvariantCodeMotion
from graphkit.transformers.columns import CarryColumns
from graphkit.transformers.common_subexpressions import CommonSubexpressions
from graphkit.transformers.constant_folding import ConstantFolding
from graphkit.transformers.copy_elision import CopyElision
from graphkit.transformers.dead_code import DeadCode
from graphkit.transformers.fusion import Fuse
from graphkit.transformers.lowering import Lower
from graphkit.transformers.masks import SelectMasked
from graphkit.transformers.powers import ExpandPowers
from graphkit.transformers.simplify import Simplify
from graphkit.transformers.unrolling import Unroll
from graphkit.transformers.vectorize import Vectorize

__all__ = [
    "CarryColumns",
    "CommonSubexpressions",
    "ConstantFolding",
    "CopyElision",
    "DeadCode",
    "ExpandPowers",
    "Fuse",
    "LoopInvariantCodeMotion",
    "Lower",
    "SelectMasked",
    "Simplify",
    "Unroll",
    "Vectorize",
]
