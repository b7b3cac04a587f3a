"""The commands take a model wherever they take a program."""

import numpy as np
import onnx
import pytest
from onnx_dialect.models import arguments, assert_close, by_runtime, image_net, model

from graphkit.cli import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command beside net.onnx and x.npy, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    onnx.save(image_net(), "net.onnx")
    np.save("x.npy", *arguments(image_net()))
    return lambda line: (main(line.split()), *capsys.readouterr())


def expected():
    return by_runtime(image_net(), np.load("x.npy"))


def test_run_explain_and_bench(command):
    assert command("run net.onnx image=x.npy --check --backend numpy -o y.npy")[0] == 0
    assert_close(np.load("y.npy"), expected())
    status, out, _ = command("explain net.onnx --dim batch=2 --backend numpy")
    assert status == 0 and "Lower" in out and out.count("net.onnx\n") == 1
    status, out, _ = command("bench net.onnx --dim batch=2 --repeat 1 --backend numpy")
    assert status == 0 and "The results agree" in out


@pytest.mark.parametrize("more", ["", "--external-data"])
def test_opt_writes_a_model(command, tmp_path, more):
    assert command(f"opt net.onnx x.npy -p fold-batch-norm --check -o out.onnx {more}")[0] == 0
    assert "BatchNormalization" not in {x.op_type for x in onnx.load("out.onnx").graph.node}
    assert (tmp_path / "out.onnx.data").exists() == bool(more)
    assert_close(by_runtime("out.onnx", np.load("x.npy")), expected())


def test_a_model_goes_through_a_gk_file(command):
    assert command("opt net.onnx -o net.gk")[0] == command("opt net.gk -o out.onnx")[0] == 0
    assert onnx.load("out.onnx").graph.output == image_net().graph.output


def test_opt_does_not_print_megabytes_of_weights(command):
    text = "(float[1, 400] x) => (float[1, 400] y) { y = MatMul (x, w) }"
    onnx.save(model(text, w=(400, 400)), "large.onnx")
    status, out, errors = command("opt large.onnx")
    assert status == 0 and "onnx.MatMul_13" in out and len(out) < 1000 and "cut short" in errors


@pytest.mark.parametrize("part", ["--between c f", "--around e --radius 1"])
def test_draw_a_part(command, part):
    status, out, _ = command(f"draw net.onnx {part}")
    assert status == 0 and "onnx.Add_13" in out and "onnx.Conv_11(%c" in out
    assert "MaxPool" not in out and "%image" not in out


def test_passes_lists_those_for_models(command):
    out = command("passes")[1]
    assert "MergeQKV" in out and "OpsetRewriter" not in out


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("run net.onnx", 2, "--dim NAME=N"),
        ("run net.onnx --dim bach=1", 1, "it has 'batch'"),
        ("run net.onnx --dim batch", 2, "expected NAME=N"),
        ("opt net.gk --dim batch=1", 2, "--dim is for ONNX models"),
        ("opt net.onnx --external-data", 2, "needs -o FILE.onnx"),
        ("opt net.onnx -p Lower -o out.onnx", 1, "cannot export"),
        ("opt missing.onnx", 1, "missing.onnx: No such file"),
        ("draw net.onnx --between f c", 1, "%f does not affect %c"),
    ],
)
def test_a_mistake_gets_one_line(command, line, status, message):
    found, _, errors = command(line)
    assert found == status and message in errors and errors.count("\n") == 1
