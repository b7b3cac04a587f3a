"""The base classes of passes, patterns, pipelines and their reports."""

from graphkit.passes.base import Pass, Refusal, Remark, Step, analyze
from graphkit.passes.check.miscompile import MiscompileError
from graphkit.passes.conditional import ConditionalDataflow
from graphkit.passes.dataflow import Dataflow, Facts
from graphkit.passes.flags import Flagged, FlagPropagation
from graphkit.passes.matching import Match
from graphkit.passes.patterns import Pattern, Rule, rule
from graphkit.passes.pipeline import Pipeline
from graphkit.passes.planned import PlannedTransformer
from graphkit.passes.report.record import Report
from graphkit.passes.rewriter import Rewriter
from graphkit.passes.transformer import Transformer
from graphkit.passes.traversal import DELETE, SKIP, ReverseTraversal, Traversal

__all__ = [
    "DELETE",
    "SKIP",
    "ConditionalDataflow",
    "Dataflow",
    "Facts",
    "FlagPropagation",
    "Flagged",
    "Match",
    "MiscompileError",
    "Pass",
    "Pattern",
    "Pipeline",
    "PlannedTransformer",
    "Refusal",
    "Remark",
    "Report",
    "ReverseTraversal",
    "Rewriter",
    "Rule",
    "Step",
    "Transformer",
    "Traversal",
    "analyze",
    "rule",
]
