"""Finding a function's source, and noticing when it is not what Python loaded."""

import runpy
import subprocess
import sys

import pytest
from frontend.oracle import define

import graphkit as gk


def test_source_that_cannot_be_read():
    with pytest.raises(gk.UnsupportedError, match="cannot be read"):
        gk.jit(eval("lambda a: a + 1"))(1)


@pytest.mark.parametrize("edited", ["b - a * 2", "a - b * 3", "a + b * 2", "abs(a - b) * 2", "("])
def test_an_edited_file(tmp_path, edited):
    path = tmp_path / "kernel.py"
    path.write_text("def f(a, b):\n    return a - b * 2\n")
    function = runpy.run_path(str(path))["f"]
    path.write_text(f"def f(a, b):\n    return {edited}\n# Edited.\n")
    with pytest.raises(gk.UnsupportedError, match="not what Python loaded"):
        gk.jit(function)(5, 1)


def test_a_file_that_is_edited_after_decoration(tmp_path):
    path = tmp_path / "kernel.py"
    path.write_text("def f(a, b):\n    return a - b\n")
    compiled = gk.jit(runpy.run_path(str(path))["f"])
    path.write_text("def f(a, b):\n    return b - a  # Edited.\n")
    assert compiled(5, 1) == 4


@pytest.mark.parametrize(
    "source",
    [
        "f = [lambda a: a - 1, lambda a: a + 1, lambda a: a * 9][1]",
        "f = (lambda c: lambda a: a + c)(1)",
        "f = (\n    lambda a:\n        a + 1\n)",
        'if True:\n    def f(a):\n        """Text\nat the margin."""\n        return (a +\n 1)',
        "from __future__ import annotations\n"
        "def f(a):\n    def g(b: Nope): return b + 1\n    return g(a)",
        "def f(é, /, *, by=1):\n\treturn é + by\n\tunreached = 2",
    ],
)
def test_awkward_layouts(source):
    assert gk.jit(define(source, {}))(2) == 3


def test_a_notebook(tmp_path):
    pytest.importorskip("IPython")
    script = f"""
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance(ipython_dir={str(tmp_path)!r})
for cell in [
    "import graphkit as gk, numpy as np\\ndef helper(x): return np.sum(x)",
    "%config InteractiveShell.xmode = 'Plain'\\n@gk.jit\\ndef f(x):\\n    return helper(x) + 1",
    "assert f(np.ones(3)) == 4",
    "def helper(x): return x[0]",
    "assert f(np.ones(3)) == 2",
]:
    shell.run_cell(cell, store_history=True).raise_error()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
