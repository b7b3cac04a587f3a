"""The kernel is the function that Python loaded, wherever its text is and whatever became of it."""

import importlib
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from frontend.oracle import define

import graphkit as gk

X = np.array([1.0, -2.0, 3.0])
HELPERS = """
def total(x, start=0.0):
    result = start
    for v in x:
        if v < 0 and start is not None:
            break
        result += v
    result *= 2
    return max(result, min(x))
"""
KERNELS = """
import graphkit as gk
from edited_helpers import total

@gk.jit
def run(x):
    return total(x) + 1
"""
EDITS = [
    ("break", "continue"),
    (" and ", " or  "),
    ("is not", "is    "),
    ("    result *= 2", "        result *= 2"),
    ("max(result, min(x))", "min(result, max(x))"),
    ("start=0.0", "start=5.0"),
    (", start=0.0", ", start"),
    ("\ndef", "\n\n\ndef"),
    (HELPERS, "def total("),
]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "edited_helpers.py").write_text(HELPERS)
    (tmp_path / "edited_kernels.py").write_text(KERNELS)
    yield tmp_path
    for name in "edited_helpers", "edited_kernels":
        sys.modules.pop(name, None)


@pytest.mark.parametrize(("old", "new"), EDITS)
def test_a_helper_is_edited_before_the_first_call(folder, old, new):
    run = importlib.import_module("edited_kernels").run
    (folder / "edited_helpers.py").write_text(HELPERS.replace(old, new))
    assert run(X) == run.__wrapped__(X) == 3


@pytest.mark.parametrize(("old", "new"), EDITS[:5])
def test_an_edit_before_any_text_was_read_is_refused(folder, old, new):
    total = importlib.import_module("edited_helpers").total
    (folder / "edited_helpers.py").write_text(HELPERS.replace(old, new))
    with pytest.raises(gk.UnsupportedError, match="not what Python loaded"):
        gk.jit(total)(X)


@pytest.mark.parametrize(("old", "new"), EDITS[5:8])
def test_an_edit_that_leaves_the_code_alone_does_no_harm(folder, old, new):
    total = importlib.import_module("edited_helpers").total
    (folder / "edited_helpers.py").write_text(HELPERS.replace(old, new))
    assert gk.jit(total)(X) == 2


def test_a_reloaded_module_and_the_old_function_both_compile(folder):
    module = importlib.import_module("edited_helpers")
    old = gk.jit(module.total)
    (folder / "edited_helpers.py").write_text(HELPERS.replace("break", "continue"))
    new = gk.jit(importlib.reload(module).total)
    (folder / "edited_helpers.py").unlink()
    assert (old(X), new(X)) == (2, 8)
    assert "continue" in new.explain(X).text()


def test_modules_in_a_zip_file(folder, monkeypatch):
    with zipfile.ZipFile(folder / "app.zip", "w") as archive:
        for file in list(folder.glob("*.py")):
            archive.write(file, file.name)
            file.unlink()
    monkeypatch.syspath_prepend(folder / "app.zip")
    run = importlib.import_module("edited_kernels").run
    assert run(X) == 3
    assert "result += v" in run.explain(X).text()


def test_a_function_whose_assertions_pytest_has_rewritten():
    @gk.jit
    def first(x):
        assert x[0] > 0, "negative"
        return x[0]

    assert first(X) == 1
    with pytest.raises(AssertionError):
        first(-X)


CELLS = [
    "import graphkit as gk, numpy as np\ndef fail(a): return a > 0 and a + 1 < a / 0",
    "fail(1)",
    "@gk.jit\ndef f(x):\n    return sum(v + 1 for v in x if v > 0 and v < 9)",
    "print('plain', f(np.ones(3)))",
    "%%time\ndef helper(x): return np.sum(x)\n@gk.jit\ndef g(x):\n    return helper(x) + 1",
    "%%time\n\n@gk.jit\ndef h(x):\n    return helper(x) + 2\nprint('timed', h(np.ones(3)))",
    "print('later', g(np.ones(3)))",
    "%time print('line', gk.jit(lambda x: np.sum(x) + 3)(np.ones(3)))",
    "%%capture out\nk = gk.jit(lambda x: np.sum(x) + 4)",
    "%%timeit -n1 -r1 -q\ndef m(x): return np.sum(x) + 5\nprint('it', gk.jit(m)(np.ones(3)))",
    "%%prun -q\ndef n(x): return np.sum(x) + 6",
    "print('others', k(np.ones(3)), gk.jit(n)(np.ones(3)))",
    "print('shown', 'helper(x) + 1' in g.explain(np.ones(3)).text())",
]


def test_ipython_after_a_traceback_and_under_magics(tmp_path):
    pytest.importorskip("IPython")
    script = f"""
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance(ipython_dir={str(tmp_path)!r})
for cell in {CELLS!r}:
    shell.run_cell(cell, store_history=True)
"""
    command = [sys.executable, "-X", "utf8", "-c", script]
    shown = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120).stdout
    assert "ZeroDivisionError" in shown
    expected = ["plain 6.0", "timed 5.0", "later 4.0", "line 6.0", "it 8.0", "others 7.0 9.0"]
    assert {*expected, "shown True"} <= {*map(str.strip, shown.splitlines())}, shown


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy from Python 3.14")
def test_annotations_that_name_what_is_not_defined():
    source = """
class Tagged(gk.Type):
    tag: Later

class Scaled(gk.Op):
    a: gk.Operand
    by: Later
    result = gk.pyfloat

    def evaluate(self, a):
        return a * self.by

scaled = gk.primitive(lambda a: gk.emit(Scaled(a, 2)))

def f(a: Later) -> np.ndarray[Later]:
    def inner(b: Later): return b + 1
    c: Later = inner(a)
    return scaled(c)
"""
    function = define(source, {"gk": gk, "__name__": "lazy"})
    assert gk.jit(function)(1.0) == 4
    assert function.__globals__["Tagged"]("a").tag == "a"
