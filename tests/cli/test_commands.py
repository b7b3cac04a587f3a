"""The `graphkit` command, run in this process but for one real pipe."""

import io
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import graphkit as gk
from graphkit.cli import main
from graphkit.cli.loading import built_in_passes

SOURCE = """
import numpy as np
import graphkit as gk

CALLS = np.zeros(1)

def twice(x, y):
    return x * y + x * y

def scale(x, factor=2.0, mode="up"):
    x *= factor if mode == "up" else 1 / factor

def same(x):
    return x

def both(x):
    return x + 1, x.sum()

def count(x):
    CALLS[0] += 1
    return x + CALLS[0]

def pick(x, i):
    return x[i]

def refused(x):
    found = []
    for i in range(len(x)):
        found.append(x.strides)
    return found

class Wrong(gk.Transformer):
    def transform(self, sym, op):
        return op.inputs[0] - op.inputs[1] if isinstance(op, gk.ops.Add) else None

class Crash(gk.Traversal):
    def visit(self, sym, op):
        raise KeyError("oops")

class Chatty(gk.Traversal):
    def visit(self, sym, op):
        print("visited")

class FromX(gk.FlagPropagation):
    def is_source(self, sym):
        return sym.name == "x"

@gk.jit(passes=[Wrong()])
def decorated(x, y):
    return x + y
"""
TEXT = "graphkit 1\nprogram f(%x: f64[3]) {\n  %y = Neg(%x)\n  %z = Sin(%x)\n  return %y\n}\n"
TWICE = "mine.py:twice f64[3] f64[3]"


class Bomb:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("COLUMNS", "80")
    Path("mine.py").write_text(SOURCE)
    Path("f.gk").write_text(TEXT)

    def run(line, stdin=b"", status=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        found = main(shlex.split(line))
        output = capsys.readouterr()
        assert found == status, output.err
        return output

    yield run
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__") if module else "").startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("mine.py:twice [1,2] 3", "[ 6 12]"),
        ("mine.py:twice -1e-1 --exact -5", "1.0"),
        ("mine.py:twice y=-inf x=2", "-inf"),
        ("mine.py:scale [1.,2.] mode=\"'down'\" --check", "x = [0.5 1. ]"),
        ("mine.py:scale factor=3 x=[1,2]", "x = [3 6]"),
        ("mine.py:count 1.0 --check", "2.0"),
        ("mine.py:decorated 5 3 --threads 1", "2"),
        ("f.gk [1.,2.,3.] --check", "[-1. -2. -3.]"),
        ("f.gk x=[1.,2.,3.]", "[-1. -2. -3.]"),
    ],
)
def test_run(cli, line, expected):
    assert cli(f"run {line}").out == expected + "\n"


@pytest.mark.parametrize("type", [gk.f32[2, 3], gk.i8[50], gk.bool_[40], gk.c128[4], gk.f64])
def test_random_data_has_its_type_and_follows_the_seed(cli, type):
    for name, seed in ("a", 1), ("b", 1), ("c", 2):
        cli(f"run mine.py:same '{type}' --seed {seed} -o {name}.npy")
    a, b, c = (np.load(f"{name}.npy") for name in "abc")
    assert (a.dtype, a.shape) == (type.dtype, type.shape)
    assert np.array_equal(a, b) and not np.array_equal(a, c)


def test_arrays_go_in_and_out_as_files(cli):
    np.save("in.npy", np.asfortranarray([[1, 2], [3, 4]], np.int16))
    cli("run mine.py:both in.npy -o out.npz")
    with np.load("out.npz") as saved:
        assert (saved["result0"].tolist(), saved["result1"]) == ([[2, 3], [4, 5]], 10)
    cli("run mine.py:scale in.npy 2 -o out.npy")
    assert np.load("out.npy").tolist() == [[2, 4], [6, 8]]
    assert np.load("in.npy").tolist() == [[1, 2], [3, 4]]


def test_a_pickle_is_never_loaded(cli):
    np.save("objects.npy", np.array([Bomb()]))
    assert "never unpickled" in cli("run mine.py:same objects.npy", status=2).err
    assert not Path("unpickled").exists()


def test_opt_reads_what_it_writes(cli):
    first = cli("opt mine.py:twice f64[?] f64[?] -p mine.py:Chatty")
    assert first.err.count("visited") == 3 and first.out.count("Mul") == 2
    for encoding in "utf-8", "utf-8-sig", "utf-16":
        second = cli("opt - -p common-subexpressions,DeadCode", first.out.encode(encoding))
        assert second.out.count("Mul") == 1 and not second.err
    cli("opt - -o out.gk", second.out.encode())
    assert Path("out.gk").read_text() == second.out


def test_opt_reports_on_stderr(cli):
    output = cli("opt f.gk -p 'Unroll(4, factor=2),DeadCode' --diff --check --html out.html")
    assert "Sin" not in output.out and gk.parse(output.out).name == "f"
    assert re.search(r"- +%z = Sin", output.err) and "Unroll" in output.err
    assert "DeadCode" in Path("out.html").read_text("utf-8")
    assert "used by" in cli("opt f.gk -p Uses").err


def test_every_listed_pass_runs(cli):
    listing = cli("passes").out
    names = [name for group in built_in_passes().values() for name in group]
    assert {"standard", "Vectorize", "FuseLoops", "Liveness", "MemoryPlanner"} <= set(names)
    for name in names:
        assert re.search(rf"^  {name} +\S", listing, re.MULTILINE)
        report = cli(f"opt {TWICE} -p {name} --check --report").err
        assert ("Fuse" if name == "standard" else name) in report


def test_ops_come_from_an_imported_file(cli):
    Path("dialect.py").write_text(
        "import graphkit as gk\n"
        "class CommandLineHalf(gk.Op):\n"
        "    x: gk.Operand = gk.operand(gk.f64)\n"
        "    result = gk.f64\n"
        "    def evaluate(self, x):\n"
        "        return x / 2\n"
    )
    text = b"program f(%x: f64) { %y = dialect.CommandLineHalf(%x) return %y }"
    assert cli("run - 5.0 --import dialect.py", text).out == "2.5\n"


def test_a_file_may_have_any_name_and_import_its_neighbours(cli):
    Path("a dir").mkdir()
    Path("a dir/beside.py").write_text("def half(x):\n    return x / 2\n")
    for name in "LOUD.PY", "random.py", "my-kernel.v2.py":
        Path("a dir", name).write_text("from beside import half\nprint('loading')\n")
        assert cli(f"run 'a dir/{name}:half' 3") == ("1.5\n", "loading\n")


def test_explain(cli):
    output = cli(
        "explain --backend numpy mine.py:twice f64[900,900] 2.0 --code --html out.html"
    ).out
    assert re.search(r"fused 1 +return x \* y \+ x \* y", output) and "Generated code" in output
    assert all(line == line.rstrip() and len(line) <= 80 for line in output.splitlines())
    assert "fused 1" in Path("out.html").read_text("utf-8")


def test_draw(cli):
    def marked(options):
        return re.findall(r'label="(%\w+).*penwidth', cli(f"draw {TWICE} {options}").out)

    assert marked("") == []
    assert marked("--highlight %x,y") == ["%x", "%y"]
    assert marked("--flags mine.py:FromX") == ["%x", "%t1", "%t2", "%t3"]
    assert marked("--path y return -p Simplify") == ["%y", "%t1", "%t3"]


@pytest.mark.parametrize(
    ("line", "reference"), [("mine.py:scale f64[100]", "plain function"), ("f.gk", "interpreter")]
)
def test_bench(cli, line, reference):
    output = cli(f"bench {line} --repeat 2")
    assert re.search(rf"{reference} .* 1\.00x\ngraphkit .*x\nThe results agree", output.out)
    assert not output.err


def test_bench_shows_progress_on_a_terminal(cli, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert "timing: graphkit" in cli(f"bench {TWICE} --repeat 1").err


@pytest.mark.parametrize(
    ("line", "status", "expected"),
    [
        ("", 2, "required: COMMAND"),
        ("explian", 2, "invalid choice"),
        ("run f.gk --nothing", 2, "unrecognized arguments"),
        ("run missing.py:f", 2, "missing.py: there is no such file"),
        ("run missing.gk", 1, "missing.gk: No such file"),
        ("run mine.py", 2, "mine.py:function"),
        ("run mine.py:twize", 2, "did you mean twice?"),
        ("run mine.py:CALLS", 2, "not a function"),
        ("run mine.py:twice 1", 2, "missing a required argument: 'y'"),
        ("run mine.py:twice x=1 x=2", 2, "given twice"),
        ("run mine.py:same up", 2, "needs quotes"),
        ("run mine.py:same f64[3", 2, "cannot read the argument"),
        ("run mine.py:same f64[?]", 2, "needs sizes"),
        ("run mine.py:same [[1],[1,2]]", 2, "rows of one length"),
        ("run mine.py:same empty.npy", 2, "cannot read empty.npy"),
        ("run mine.py:same 1 --threads 0", 2, "at least 1"),
        ("run mine.py:same 1 -o out.csv", 2, "must end in .npy"),
        ("run mine.py:both f64[2] -o out.npy", 2, "use .npz"),
        ("run mine.py:pick f64[2] 5", 1, "IndexError"),
        ("run mine.py:refused f64[2]", 1, "mine.py:29: "),
        ("run f.gk f32[3]", 2, "must be f64[3]"),
        ("run broken.py:f", 1, "broken.py:2: ZeroDivisionError"),
        ("run unparsed.py:f", 1, "unparsed.py, line 1"),
        ("run exits.py:f", 2, "exits when it is imported"),
        ("opt -", 1, "line 1, column 1"),
        ("opt f.gk -p DeadCod", 2, "did you mean DeadCode?"),
        ("opt f.gk -p DeadCode,", 2, "expected a pass"),
        ("opt f.gk -p 'Unroll(size=1)'", 2, "cannot make the pass"),
        ("opt f.gk -p 'Unroll(print(1))'", 2, "must be Python literals"),
        ("opt f.gk -p mine.py:CALLS", 2, "is not a pass"),
        ("opt f.gk -p mine.py:Crash", 1, "KeyError: 'oops' (in pass Crash, at %y)"),
        (f"opt {TWICE} -p mine.py:Wrong --check", 1, "Wrong"),
        (f"run {TWICE} -p mine.py:Wrong --check", 1, "differs from the plain function"),
        (f"bench {TWICE} -p mine.py:Wrong", 1, "differs from the plain function"),
        ("bench adds.gk -p mine.py:Wrong", 1, "differs from the interpreter"),
        ("draw f.gk --highlight w", 2, "no symbol %w"),
        ("draw f.gk --path y z", 1, "%y does not affect %z"),
        ("draw f.gk --flags DeadCode", 2, "does not return a set"),
    ],
)
def test_a_mistake_gets_one_line(cli, line, status, expected):
    Path("empty.npy").touch()
    Path("broken.py").write_text("x = 0\n1 / x\n")
    Path("unparsed.py").write_text("def f(:\n")
    Path("exits.py").write_text("raise SystemExit(0)\n")
    Path("adds.gk").write_text(TEXT.replace("Neg(%x)", "Add(%x, %x)"))
    output = cli(line, status=status)
    assert output.err.startswith("graphkit: ") and output.err.count("\n") == 1
    assert expected in output.err and not output.out


def test_the_traceback_is_there_on_request(cli):
    with pytest.raises(IndexError):
        cli("run mine.py:pick f64[2] 5 --traceback")


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"graphkit {gk.__version__}\n"


def test_a_real_pipe_carries_utf8_in_any_locale():
    text = TEXT.replace("%y", "%größe")
    root = str(Path(gk.__file__).parents[1])
    done = subprocess.run(
        [sys.executable, "-m", "graphkit", "opt", "-", "-p", "DeadCode", "--diff"],
        input=text.encode(),
        capture_output=True,
        env=os.environ | {"PYTHONPATH": root, "PYTHONIOENCODING": "ascii"},
        check=True,
    )
    assert "%größe = Neg(%x)" in done.stdout.decode() and b"Sin" not in done.stdout


@pytest.mark.parametrize("program", [TWICE, "f.gk", f"{TWICE} --backend c"])
def test_profile(cli, program):
    out = cli(f"profile {program} --html times.html").out
    assert " took " in out and "%" in out
    assert "took" in Path("times.html").read_text()


def test_a_function_gets_the_default_back_end_of_jit(cli):
    Path("serial.py").write_text("def f(x):\n for i in range(1, len(x)): x[i] += x[i - 1] / 2\n")
    assert "native 1" in cli("explain serial.py:f f64[5000]").out
    assert "native 1" not in cli("explain serial.py:f f64[5000] --backend numpy").out
