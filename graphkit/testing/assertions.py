"""Asserting that a pass keeps the meaning of a program."""

from __future__ import annotations

import sys
from typing import Any

from graphkit.ir import Program
from graphkit.passes import Pass, Pipeline
from graphkit.passes.check.miscompile import Trial


def assert_preserves(
    subject: Pass,
    program: Program,
    *args: Any,
    rtol: float | None = None,
    atol: float | None = None,
    signed_zeros: bool = False,
) -> Program:
    """Run a pass or a pipeline, and return the new program if it verifies and does the same.

    Results, writes to arguments, shared memory, output and exceptions are compared on copies of
    `args`. A difference raises `MiscompileError`, with the guilty pass and a reduced program.
    """
    __tracebackhide__ = True
    options: dict[str, Any] = {"rtol": rtol, "atol": atol, "signed_zeros": signed_zeros}
    reduce = not _hypothesis_is_searching()
    after = Pipeline([subject]).check(program, *args, **options, reduce=reduce)
    if subject.changes_behaviour:  # A pipeline lets it be, but here the caller has asked.
        trial = Trial(subject, args, options)
        if fault := trial.compare(program, after):
            raise trial.error(program, fault, reduce=reduce)
    return after


def _hypothesis_is_searching() -> bool:
    """While it shrinks, Hypothesis meets hundreds of failures, and shows only the last."""
    control = sys.modules.get("hypothesis.control")
    if control is None or not control.currently_in_test_context():
        return False
    return not control.current_build_context().is_final
