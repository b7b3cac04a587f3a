"""What the built-in passes use beyond `graphkit` and `graphkit.ops`, so that yours can too."""

from collections.abc import Callable, Sequence
from typing import Any

from graphkit.ir import Aliases, Footprint, Roots, overlap
from graphkit.ir.builder import emit_failure, fold, located
from graphkit.ir.calling import written_inputs
from graphkit.ir.constant_arrays import (
    ConstantSource,
    can_evaluate,
    constant_value,
    constants_behind,
)
from graphkit.ir.conversions import convert_joins
from graphkit.ir.copying import copy_block, copy_statements, mirror
from graphkit.ir.core import Total
from graphkit.ir.inference import tied_axis
from graphkit.ir.op import INPUT, is_standard
from graphkit.ir.printer import format_statement, format_type, format_value
from graphkit.ir.program import format_program
from graphkit.ir.questions import (
    conditions_of,
    containments_of,
    declared_form,
    elements_of,
    inductions_of,
    work_of,
)
from graphkit.ir.registry import add_dialect
from graphkit.ir.subprograms import RecursionLimit, Summary, callees_of
from graphkit.ir.symbol import tick
from graphkit.ir.trees import exact_key, leaves, map_tree
from graphkit.ir.types import join, refines
from graphkit.ops.arguments.indices import indexed_shape
from graphkit.ops.arguments.slicing import is_whole
from graphkit.ops.containers.container_types import parts_of_type, types_within
from graphkit.ops.draws import MakeGenerator
from graphkit.ops.elementwise import UFUNC_OPS, is_weak, may_overflow
from graphkit.ops.fused import (
    AnyAssign,
    Axes,
    aligned_operands,
    crossed_axes,
    is_rearrangement,
    result_axes,
)
from graphkit.ops.lanes import EXACT_IN_FLOAT, AsInPython, AssignWhere
from graphkit.ops.logic import implied_tests
from graphkit.ops.loop_level import (
    ArangeLength,
    CommonSize,
    Extent,
    Get,
    ParallelFor,
    Position,
    Precondition,
    Select,
    Set,
    SliceBound,
    Stretch,
)
from graphkit.ops.reductions import REDUCTION_OPS
from graphkit.ops.scalars import MATH_UFUNCS
from graphkit.ops.strips import AnyStrips, Attempt, GiveUp, ParallelStrips, Strips
from graphkit.ops.ufuncs import half_power_is_root
from graphkit.passes.base import Excerpt
from graphkit.passes.flow_graph import FlowGraph, Node, chain, in_order
from graphkit.passes.pipeline import Composite
from graphkit.passes.report.display import Table, statement_table, table
from graphkit.passes.report.document import visible
from graphkit.passes.uses import Uses, needed

# fmt: off
__all__ = [
    "EXACT_IN_FLOAT", "INPUT", "MATH_UFUNCS", "REDUCTION_OPS", "UFUNC_OPS", "Aliases", "AnyAssign",
    "AnyStrips", "ArangeLength", "AsInPython", "AssignWhere", "Attempt", "Axes", "CommonSize",
    "Composite", "ConstantSource", "Excerpt", "Extent", "FlowGraph", "Footprint", "Get", "GiveUp",
    "MakeGenerator", "Node", "ParallelFor", "ParallelStrips", "Position", "Precondition",
    "RecursionLimit", "Roots", "Select", "Set", "SliceBound", "Stretch", "Strips", "Summary",
    "Table", "Total", "Uses", "add_dialect", "aligned_operands", "callees_of", "can_evaluate",
    "chain", "conditions_of", "constant_value", "constants_behind", "containments_of",
    "convert_joins", "copy_block", "copy_statements", "crossed_axes", "declared_form",
    "elements_of", "emit_failure", "exact_key", "fold", "format_program", "format_statement",
    "format_type", "format_value", "half_power_is_root", "implied_tests", "in_order",
    "indexed_shape", "inductions_of", "is_rearrangement", "is_standard", "is_weak", "is_whole",
    "join", "leaves", "located", "map_tree", "may_overflow", "mirror", "needed", "overlap",
    "parts_of_type", "refines", "result_axes", "stage_inline", "statement_table", "table", "tick",
    "tied_axis", "types_within", "visible", "work_of", "written_inputs",
]
# fmt: on


def stage_inline(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Stage a Python function where ops are being emitted. What is no symbol is built in."""
    from graphkit.frontend import staging  # A pass author may never need the front end.

    return staging.stage_on_symbols(function, args, kwargs)
