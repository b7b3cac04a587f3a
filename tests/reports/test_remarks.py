"""Remarks and fates speak of the user's code, and give only advice that works."""

import importlib
import math
import re

import numpy as np
import pytest

import graphkit as gk
from graphkit import ops
from graphkit.analyzers import DependenceAnalyzer
from graphkit.driver.fates import Fates
from graphkit.ir import registry

ADVICE = 'backend="c"'


def dedupes(a, x):
    for i in range(1, len(a)):
        x[i] = np.union1d(a[i], a[0])[0] + x[i - 1]


def middles(a, x):
    for i in range(len(a)):
        x[i] = np.percentile(a[i], 50, method="lower")


def prints(a, x):
    for i in range(len(x)):
        x[i] += 1
        if x[i] > 9:
            print(i)


def formats(a, x):
    for i in range(len(x)):
        if x[i] > 9:
            print(f"{x[i]:.1f}")


def draws(a, x):
    generator = np.random.default_rng(0)
    for i in range(len(x)):
        x[i] = generator.normal() * generator.random()


def masks(a, x):
    for i in range(len(a)):
        x[i] = a[i][a[i] > 0.5].argmax()


def reshapes(a, x):
    for i in range(len(a)):
        x[i] = a[i].reshape(2, -1)[1, 0]


def scatters(a, x):
    for i in range(len(a)):
        a[i, (a[i] > x[i]).astype(int)] = x[i]


def halves(a, x):
    for i in range(1, len(x)):
        x[i] = np.float16(x[i - 1]) * 0.5 + x[i]


def recurs(a, x):
    for i in range(1, len(x)):
        x[i] = math.sin(x[i - 1]) + a[i].sum()


def squares(a, x):
    for i in range(1, len(x)):
        x[i] = x[i - 1] * x[i - 1]


def searches(a, x):
    i = 0
    while x[i] < 0.5 and i < len(x) - 1:
        i += 1
    return i


FUNCTIONS = [dedupes, middles, prints, formats, draws, masks, reshapes, scatters, halves, recurs]
FUNCTIONS += [squares, searches]


def remarks(function, backend):
    kernel = gk.compile(gk.stage(function, gk.f64[900, 8], gk.f64[900]), backend=backend)
    return "\n".join(remark.message for remark in kernel.report.remarks)


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_advice_works_and_no_class_is_named(function):
    importlib.import_module("graphkit.backends.c")
    in_numpy, in_c = remarks(function, "numpy"), remarks(function, "c")
    assert ADVICE not in in_c
    assert (ADVICE in in_numpy) == (function in (draws, masks, scatters, squares, searches))
    assert ADVICE not in in_numpy or "runs in C" in in_c
    words = set(re.findall(r"(?<![.\w])\w+", in_numpy + in_c))
    assert words & set(registry.names()) == set()


def test_a_remark_names_the_call_or_quotes_the_line():
    line = dedupes.__code__.co_firstlineno + 2
    assert f"because of np.union1d on line {line}" in remarks(dedupes, "c")
    assert "np.percentile on line" in remarks(middles, "numpy")
    assert "`x[i] = a[i][a[i] > 0.5].argmax()` on line" in remarks(masks, "numpy")


def test_a_line_whose_value_is_needed_is_not_called_removed():
    def twice(a, flag):
        first = np.sin(a)
        second = np.sin(a)
        unused = np.cos(a)  # noqa: F841
        if flag - flag:
            second = np.tan(a)
        return first * second

    kernel = gk.compile(gk.stage(twice, gk.f64[4], gk.index))
    fates = {line.text: tags for line, tags in Fates(kernel.report).lines.items()}
    assert fates["second = np.sin(a)"] == ["merged"]
    assert fates["unused = np.cos(a)  # noqa: F841"] == fates["second = np.tan(a)"] == ["removed"]


def test_a_dependence_of_a_traced_program_shows_its_indices():
    def shifted():
        a = ops.zeros(8, gk.f64)

        def body(i):
            a[i] = a[i - 2]

        ops.for_loop(2, 8, 1, [], body)
        return a

    (found,) = DependenceAnalyzer().run(gk.trace(shifted))
    assert re.fullmatch(
        r"(%\w+)\[(\S+)\] reads \1\[\2 - 2\], written 2 iterations earlier", str(found)
    )
