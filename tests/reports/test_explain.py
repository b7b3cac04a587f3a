"""`explain` says truly what became of each line."""

import re
import shutil

import numpy as np
import pytest

import graphkit as gk
from graphkit.transformers import Simplify, Unroll

LARGE, SMALL = np.ones(400_000), np.ones(1000)


def explained(function, *args, **options):
    return gk.jit(function, **{"backend": "numpy"} | options).explain(*args)


def fate(explanation, source):
    """The tag beside the line that starts with `source`, and the notes under it."""
    pattern = rf"^ +\d+ +([a-z 0-9]*?) +{re.escape(source)}.*\n((?: +\^ .*\n)*)"
    found = re.search(pattern, explanation.text(200), re.MULTILINE)
    return found[1], [note.strip(" ^") for note in found[2].splitlines()]


def softplus(x):
    return np.log1p(np.exp(x))


def layer(x, y):
    unused = np.sin(x)  # noqa: F841
    z = softplus(x * y)
    return z + 1.0


def smooth(x, a, b):
    for i in range(1, len(x)):
        scale = a * b
        x[i] = scale * x[i - 1] * x[i - 1]


def test_lines_of_the_function_and_of_its_helpers():
    explanation = explained(layer, LARGE, LARGE)
    assert fate(explanation, "unused =") == ("removed", ["removed by Simplify"])
    assert fate(explanation, "z = softplus") == ("fused 1", [])
    assert fate(explanation, "return np.log1p") == ("fused 1", [])
    text = str(explanation)
    assert text.index("test_explain.py: layer") < text.index("test_explain.py: softplus")
    assert re.search(r"fused 1 +test_explain.py:\d+ +400,000 +Mul, Exp, Log1p, Add", text)
    assert max(map(len, text.splitlines())) <= 80


def test_a_function_that_only_calls_another_is_shown():
    def caller(x):
        return softplus(x)

    assert fate(explained(caller, SMALL), "return softplus(x)") == ("", [])


def test_small_arrays_are_not_fused_and_have_a_memory_plan():
    explanation = explained(layer, SMALL, SMALL)
    assert fate(explanation, "z = softplus")[0] == "array"
    assert "Fused kernels" not in str(explanation)
    assert "8,000" in str(explanation).partition("\nMemory\n")[2]


def test_a_serial_loop_says_why():
    explanation = explained(smooth, SMALL.copy(), 0.5, 2.0)
    tag, notes = fate(explanation, "for i in")
    assert tag == "serial" and "x[i - 1]" in notes[0]
    assert fate(explanation, "scale =")[0] == "hoisted"
    assert fate(explanation, "x[i] =")[0] == "serial"


def test_a_vectorized_loop_is_not_judged_by_its_fallback():
    def double(x, out, n):
        for i in range(n):
            out[i] = 2.0 * x[i]

    kernel = gk.compile(gk.stage(double, gk.f64[None], gk.f64[None], gk.index))
    assert any(isinstance(op, gk.ops.For) for _, op in kernel.program.walk())
    tag, notes = fate(kernel.explain(), "for i in")
    assert tag == "vectorized" and "the original code runs if a check on entry fails" in notes
    assert fate(kernel.explain(), "out[i] =")[0] in ("vectorized", "fused 1")


def test_a_loop_in_the_users_own_else_is_no_fallback():
    def sometimes(x, skip):
        if skip > 0.0:
            x[0] = 1.0
        else:
            for k in range(1, len(x)):
                x[k] = x[k - 1] * x[k - 1] + 1.0

    explanation = explained(sometimes, SMALL.copy(), 0.0)
    assert fate(explanation, "for k in")[0] == "serial"
    assert fate(explanation, "if skip") == ("scalar", [])


def test_an_unrolled_loop():
    def thrice(x):
        for _ in range(3):
            x = np.sin(x)
        return x

    explanation = explained(thrice, SMALL, pipeline=gk.Pipeline([Unroll(), Simplify()]))
    assert fate(explanation, "for _ in") == ("no loop", ["removed by Unroll"])
    assert fate(explanation, "x = np.sin")[0] == "array"


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_lines_that_run_in_c(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    explanation = explained(smooth, SMALL.copy(), 0.5, 2.0, backend="c")
    assert fate(explanation, "for i in")[0] == fate(explanation, "x[i] =")[0] == "native 1"


def test_a_users_remark_is_under_its_line():
    class Warn(gk.Traversal):
        def visit(self, sym, op):
            if isinstance(op, gk.ops.Exp):
                self.remark("x[i] may [bold]overflow")

    explanation = explained(layer, LARGE, LARGE, passes=[Warn()])
    assert fate(explanation, "return np.log1p") == ("fused 1", ["x[i] may [bold]overflow"])
    assert str(explanation).count("overflow") == 1


def test_the_diff_and_the_code_are_shown_on_request():
    explanation = explained(layer, SMALL, SMALL)
    removal = re.compile(r"- +%unused = Sin")
    assert not removal.search(str(explanation)) and "Generated code" not in str(explanation)
    text = explanation.showing(diff=True).showing(code=True).text(400)
    assert removal.search(text)
    code = text.partition("Generated code\n")[2]
    assert [x[2:] for x in code.splitlines()] == explanation.kernel.source.splitlines()
    assert explanation.kernel.explain(diff=True, code=True).text(400) == text


def test_programs_from_text(tmp_path):
    text = "graphkit 1\nprogram f(%x: f64[9]) {\n  %y = Neg(%x)\n  %z = Sin(%x)\n  return %y\n}\n"
    assert "There is no source to show." in str(gk.compile(gk.parse(text)).explain())
    (tmp_path / "f.gk").write_text(text)
    explanation = gk.compile(gk.load(tmp_path / "f.gk")).explain()
    assert (fate(explanation, "%y =")[0], fate(explanation, "%z =")[0]) == ("array", "removed")


def test_a_long_function_keeps_its_slow_lines(tmp_path):
    filler = ["    a = a * 1.5 + 1.0"] * 100
    loop = ["    for i in range(1, len(x)):", "        x[i] = x[i - 1] * x[i - 1] + a"]
    source = "\n".join(["def long(x, a):", *filler, *loop, *filler, "    return a\n"])
    (tmp_path / "long.py").write_text(source)
    namespace = {}
    exec(compile(source, str(tmp_path / "long.py"), "exec"), namespace)
    explanation = explained(namespace["long"], SMALL.copy(), 0.5)
    assert fate(explanation, "for i in")[0] == "serial"
    assert str(explanation).count("... 96 lines") == 2
    assert str(explanation.showing(full=True)).count("a = a * 1.5") == 200
