"""A pipeline's report and its diffs."""

import html
import io
import re

import numpy as np
import pytest
from hypothesis import given, settings
from rich.console import Console

import graphkit as gk
from graphkit.analyzers import Uses
from graphkit.ir.program import program_lines
from graphkit.passes.report.diff import diff_lines
from graphkit.passes.report.rendering import elided
from graphkit.testing import programs
from graphkit.transformers import CommonSubexpressions, DeadCode, Simplify, Unroll

MARKUP = "a[b] x[i] [/bold] :smile: <b>&amp;"


def twice(x, y):
    kept = np.sin(x)
    return x * y + x * y + kept


def chain(length):
    def function(x):
        for _ in range(length):
            x = -(-x) + 1.0  # fmt: skip
        return x

    return gk.trace(function, gk.f64[4])


def report(*passes, program=None):
    return gk.Pipeline(passes).report(program or gk.stage(twice, gk.f64[4], gk.f64[4]))


def negations():
    return gk.Rewriter([gk.rule(lambda x: -(-x), lambda x: x, name="two_negations")])  # fmt: skip


def changed_lines(text):
    return [" ".join(line.split()) for line in text.splitlines() if re.match(r"  [-+] ", line)]


class Finds(gk.Pass):
    def __init__(self, result):
        self.result = result

    def process(self, program):
        return self.result(program) if callable(self.result) else self.result


def test_each_pass_has_its_time_sizes_and_hits():
    text = str(report(negations(), DeadCode(), program=chain(3)))
    assert re.search(r"Rewriter +[\d.]+ (us|ms|s) +12 -> 6 +two_negations \(3\)", text)
    assert re.search(r"DeadCode +[\d.]+ (us|ms|s) +6 +none", text)
    assert not changed_lines(text)


def test_a_pass_that_counts_nothing_shows_the_ops_that_came_and_went():
    class Cosines(gk.Transformer):
        def transform(self, sym, op):
            return np.cos(op.inputs[0]) if isinstance(op, gk.ops.Sin) else None

    assert "+1 Cos, -1 Sin" in str(report(Cosines()))


def test_a_diff_marks_only_what_was_touched():
    assert changed_lines(str(report(CommonSubexpressions()).showing(diff=True))) == [
        "- %t2 = Mul(%x, %y) : f64[4]",
        "- %t3 = Add(%t1, %t2) : f64[4]",
        "+ %t3 = Add(%t1, %t1) : f64[4]",
    ]


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(programs())
def test_a_diff_holds_both_programs(case):
    for step in report(Unroll(), Simplify(), program=case.program).steps:
        lines = diff_lines(step.before, step.after)
        for other, program in ("+", step.before), ("-", step.after):
            text = [text for _, text in program_lines(program, brief=True)]
            assert [line.text for line in lines if line.mark != other] == text
        assert {line.mark for line in diff_lines(step.after, step.after)} == {" "}


def test_users_text_stays_text():
    class Talks(gk.Traversal):
        def visit(self, sym, op):
            self.remark(MARKUP + "\x1b[2J")
            self.hits["[red]"] += 1

    talks = Talks()
    talks.name = "[/Talks]"
    shown = report(talks, Finds(MARKUP), Finds({"key": MARKUP}))
    for text in shown.text(120), html.unescape(re.sub("<[^>]*>", "", shown.html())):
        assert text.count(MARKUP) == 4  # The remarks on two lines, and two results.
        assert "[red] (5)" in text and "[/Talks]" in text
        assert "\x1b" not in text and r"\x1b[2J" in text
    assert "<b>" not in shown.html()


def test_a_remark_without_a_source_line_names_its_symbol():
    class Talks(gk.Traversal):
        def visit(self, sym, op):
            self.remark("seen")

    program = gk.parse("program f(%x: f64) { %y = Neg(%x) return %y }")
    assert re.search("%y +seen", str(report(Talks(), program=program)))


def test_long_reports_are_elided_unless_they_are_asked_for_in_full():
    shown = report(Finds(Uses), negations(), program=chain(100)).showing(diff=True)
    text, full = str(shown), str(shown.showing(full=True))
    assert len(text.splitlines()) < 110 and max(map(len, text.splitlines())) <= 80
    assert "... 381 rows" in text and re.search(r"\.\.\. \d+ lines", text)
    assert len(changed_lines(full)) == 400 and "..." not in full


@pytest.mark.parametrize(
    ("keep", "limit", "expected"),
    [
        ("", 4, []),
        ("101", 4, [0, 1, 2]),
        ("00100", 4, [range(2), 2, range(3, 5)]),
        ("11111111", 4, [0, 1, 2, range(3, 7), 7]),
        ("11111", None, [0, 1, 2, 3, 4]),
    ],
)
def test_elision(keep, limit, expected):
    assert list(elided([flag == "1" for flag in keep], limit)) == expected


def test_it_prints_in_colour_on_a_terminal_and_in_ascii_where_it_must():
    shown = report(CommonSubexpressions()).showing(diff=True)
    terminal = io.StringIO()
    Console(file=terminal, force_terminal=True, color_system="standard", no_color=False).print(
        shown
    )
    assert "\x1b[31m" in terminal.getvalue() and "\x1b" not in str(shown)
    narrow = io.TextIOWrapper(io.BytesIO(), "ascii")
    Console(file=narrow, width=80).print(shown)
    assert b"CommonSubexpressions" in narrow.buffer.getvalue()


def test_files_and_notebooks(tmp_path):
    shown = report(DeadCode())
    shown.save(tmp_path / "report.html")
    shown.save(tmp_path / "report.txt")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.startswith("<!DOCTYPE html>") and "<title>Passes on twice</title>" in page
    assert shown._repr_html_() in page
    assert (tmp_path / "report.txt").read_text("utf-8") == f"{shown}\n"


def test_a_long_name_is_not_cut():
    name = "AVeryLongNameForAPassThatDoesVeryLittle"
    assert name in str(report(gk.Rewriter([], name=name), DeadCode()))


def test_an_empty_pipeline():
    assert str(report()) == "Passes on twice\n  none"
