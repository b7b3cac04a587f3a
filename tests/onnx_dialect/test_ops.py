"""The ops that are generated from the schemas: fields, constraints, relations, blocks and text."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_dialect.models import (
    arguments,
    assert_close,
    assert_exports,
    by_runtime,
    encoder,
    image_net,
    model,
    op_names,
)

import graphkit as gk
from graphkit import ops
from graphkit.analyzers import CostEstimate, data_path, draw
from graphkit.onnx import OnnxOp, load, opset
from graphkit.onnx.lowerings.table import LOWERINGS
from graphkit.transformers import Simplify

op = opset(18)


def traced(build, *types):
    return gk.trace(lambda *inputs: gk.emit(build(*inputs)), *types)


def run_python(script):
    root = Path(__file__).parents[2]
    done = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_every_schema_gives_an_op_with_a_field_for_each_input_and_attribute():
    schemas = [x for x in onnx.defs.get_all_schemas_with_history() if x.domain == ""]
    assert len(schemas) > 600
    for schema in (x for x in schemas if x.since_version >= 7):
        kind = getattr(opset(schema.since_version), schema.name)
        assert issubclass(kind, OnnxOp) and kind.schema.since_version == schema.since_version
        declared = {x.name for x in schema.inputs} | set(schema.attributes)
        fields = {field.name.removesuffix("_") for field in kind.fields}
        assert declared - fields <= {"sparse_value", "type"}


def test_an_op_is_that_of_its_opset():
    assert opset(11).Add is opset(12).Add is not opset(13).Add
    kinds = [{x.name: x.kind for x in opset(n).Unsqueeze.fields}["axes"] for n in (11, 13)]
    assert kinds == ["param", "mixed"]
    assert [x.kind for x in op.Conv.fields[:4]] == ["operand", "operand", "optional", "param"]
    assert op.Concat.fields[0].kind == "variadic"
    assert opset(load(image_net(9))).version == 9
    assert "Gelu" in dir(opset(20)) and "Gelu" not in dir(opset(19))
    with pytest.raises(AttributeError, match=r"opset\(19\) has no op 'Gelu'"):
        _ = opset(19).Gelu
    with pytest.raises(ValueError, match="from 7 to"):
        opset(6)


@pytest.mark.parametrize(
    ("build", "types", "message"),
    [
        (op.Add, (gk.f32[2], gk.f64[2]), "B must be a tensor of T, not f64.2.: T is already f32"),
        (op.Sqrt, (gk.i32[2],), "T must be f16 | f32 | f64"),
        (lambda x: op.Mul(x, 0.5), (gk.f32[2],), "not pyfloat"),
        (lambda x: op.Softmax(x, axis="last"), (gk.f32[2],), "axis must be int"),
        (op.MatMul, (gk.f32[2, 3], gk.f32[4, 5]), "Incompatible dimensions"),
        (lambda a, b: op.Concat([a, b], 0), (gk.f32[2], gk.f32[2, 2]), "equal ranks"),
        (lambda x: op.Softmax(x, axis=2), (gk.f32[2, 2],), "axis is within the rank"),
        (lambda x: op.CumSum(x, -3), (gk.f32[2, 2],), "axis is within the rank"),
        (lambda x: op.Unsqueeze(x, (0, 3)), (gk.f32[2],), "axis is within the rank"),
        (lambda x: op.CumSum(x, np.int64(2)), (gk.f32[2, 2],), "axis is within the rank"),
        (lambda x: op.Transpose(x, (0, 0)), (gk.f32[2, 2],), "each axis once"),
        (op.Conv, (gk.f32[1, 1, 4, 4], gk.f32[1, 1, 2]), "rank of its input"),
    ],
)
def test_a_broken_rule_is_an_error_when_the_op_is_emitted(build, types, message):
    with pytest.raises(gk.VerificationError, match=message):
        traced(build, *types)


@pytest.mark.parametrize(
    ("build", "good", "bad", "shape"),
    [
        (op.CumSum, -2, 2, (2, 3)),
        (lambda x, axes: op.ReduceSum(x, axes, keepdims=0), [1], [-3], (2,)),
        (op.Unsqueeze, [2], [3], (2, 3, 1)),
    ],
)
def test_an_axis_that_is_an_input_is_checked_at_run_time(build, good, bad, shape):
    x, good, bad = np.ones((2, 3), np.float32), np.array(good), np.array(bad)
    program = traced(build, x, good)
    assert any(isinstance(made, ops.Check) for _, made in program.walk())
    for run in gk.compile(program, backend="numpy"), lambda *args: gk.interpret(program, *args):
        assert run(x, good).shape == shape
        with pytest.raises(gk.ConstraintError, match="requires that each axis is within the rank"):
            run(x, bad)
    assert_exports(program, [x, good], [gk.interpret(program, x, good)])
    assert len(traced(lambda x: build(x, good.tolist()), x).body) == 1


def test_random_ops_are_neither_merged_nor_folded():
    made = model("""() => (float[4] y) {
        a = RandomNormal <shape = [4]> () b = RandomNormal <shape = [4]> () y = Sub (a, b) }""")
    kernel = gk.compile(load(made), backend="numpy")
    assert kernel().any() and not np.array_equal(kernel(), kernel())


def test_sizes_that_inference_mistakes_or_gives_up_on_stay_dynamic():
    text = """(float[1, 3, ?] q, float[1, 2, ?, 2] past) => (float[] y, float[] k, float[] v) {
        y, k, v = Attention <q_num_heads = 2, kv_num_heads = 2> (q, q, q, , past, past) }"""
    args = np.ones((1, 3, 4), np.float32), np.ones((1, 2, 5, 2), np.float32)
    shapes = [x.shape for x in gk.interpret(load(model(text, 23)), *args)]
    assert shapes == [(1, 3, 4), (1, 2, 8, 2), (1, 2, 8, 2)]
    program = traced(op.Conv, gk.f32[1, 3, 4], gk.f32[1, 3, None])
    assert gk.compile(program, backend="numpy")(args[0], args[0]).tolist() == [[[12]]]


def test_operands_may_be_static_along_different_axes():
    program = traced(lambda a, b: op.Concat([a, b], 1), gk.f32[4, None], gk.f32[None, 2])
    x = np.ones((4, 2), np.float32)
    assert gk.compile(program, backend="numpy")(x, x).shape == (4, 4)


def test_a_last_window_does_not_start_in_the_padding_in_an_old_opset_either():
    text = """(float[1, 1, 6] x) => (float[1, 1, ?] y) {
        y = MaxPool <kernel_shape = [2], strides = [3], pads = [0, 1], ceil_mode = 1> (x) }"""
    made = model(text, 12)
    args = arguments(made)
    assert_close(gk.compile(load(made), backend="numpy")(*args), by_runtime(made, *args))


def test_erf_and_softmax_keep_their_limits():
    x = np.float32([-np.inf, -1e30, -4.5, -2, -1e-20, 0, 0.3, 1, 3.9, 7, np.inf, np.nan])
    program = traced(op.Erf, x)
    found = gk.compile(program, backend="numpy")(x)
    np.testing.assert_allclose(found, gk.interpret(program, x), rtol=5e-7)
    assert found[[0, 1, 2, 9, 10]].tolist() == [-1, -1, -1, 1, 1]
    every = np.arange(*np.float32([3, 4]).view(np.int32), dtype=np.int32).view(np.float32)
    for backend in "numpy", "c":
        assert gk.compile(traced(op.Erf, every), backend=backend)(every).max() == 1
    scores = np.float32([[0, -3e38, -np.inf, 0], [0, -70, 0, -200], [np.nan, 0, 0, 0]])
    program = traced(op.Softmax, scores)
    found = gk.compile(program, backend="numpy")(scores)
    np.testing.assert_allclose(found, gk.interpret(program, scores), rtol=1e-5)


# ---- Blocks ----

BRANCH = """(float[n] x, bool c) => (float[?] y) {
    y = If (c) <
        then_branch = doubled () => (float[?] a) { a = Concat <axis = 0> (x, x) },
        else_branch = scaled () => (float[?] b) { b = Mul (x, w) }>
}"""
LOOP = """(float[3] x, int64 most) => (float[?] grown, float[3] total, float[?, 3] steps) {
    grown, total, steps = Loop (most, yes, x, x) <
        body = step (int64 i, bool go, float[?] g, float[3] t) => (bool on, float[?] g2, float[3] t2, float[3] s) {
            g2 = Concat <axis = 0> (g, t)
            t2 = Mul (t, w)
            count = Cast <to = 1> (i)
            s = Add (t2, count)
            on = Less (i, three)
        }>
}"""  # noqa: E501
SCAN = """(float[3] h, float[3, n] x) => (float[3] last, float[3, n] all) {
    last, all = Scan (h, x) <
        num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
        scan_output_axes = [-1], scan_output_directions = [1],
        body = step (float[3] state, float[3] item) => (float[3] next, float[3] out) {
            scaled = Mul (state, w)
            next = Add (scaled, item)
            out = Tanh (next)
        }>
}"""
ROW = np.float32([1, 2, 3])


def with_blocks(text):
    return model(text, 13, w=(3,), yes=np.array(True), three=np.array(3))


@pytest.mark.parametrize(
    ("text", "args"),
    [
        *((BRANCH, (ROW, np.array(taken))) for taken in (True, False)),
        *((LOOP, (ROW, np.array(most))) for most in (0, 2, 9)),
        (SCAN, (ROW, np.arange(12, dtype=np.float32).reshape(3, 4))),
    ],
)
def test_ops_with_blocks(text, args):
    made = with_blocks(text)
    program, expected = load(made), by_runtime(made, *args)
    assert_close(gk.interpret(program, *args), expected)
    for backend in "numpy", "c":
        assert_close(gk.compile(program, backend=backend)(*args), expected)
    assert_exports(program, args, expected)
    assert_exports(program, args, expected, opset=21)
    assert gk.parse(str(program)) == program


def test_facts_follow_the_flows_of_a_loop():
    class FromCount(gk.FlagPropagation):
        follow_control = False

        def is_source(self, sym):
            return sym.name == "g2"

    program = load(with_blocks(LOOP))
    flagged = FromCount().run(program)
    assert program["g"] in flagged and program["grown"] in flagged
    assert program["t"] not in flagged and program["total"] not in flagged
    assert (program["g"].type, program["t"].type) == (gk.f32[None], gk.f32[3])


def test_a_graph_in_a_node_knows_the_constants_around_it():
    text = """(float[3] x, bool c) => (float[3, 1] y) {
        y = If (c) <then_branch = a () => (float[3, 1] p) { p = Unsqueeze (x, axes) },
                    else_branch = b () => (float[3, 1] q) { q = Unsqueeze (w, axes) }> }"""
    made, args = model(text, axes=np.array([1]), w=(3,)), (ROW, np.array(False))
    program = load(made)
    assert program.results[0].type == gk.f32[3, 1]
    assert_exports(program, args, by_runtime(made, *args))


def test_a_branch_on_a_known_size_is_taken_when_loading():
    text = """(float[n, 1] x) => (float[n] y) {
        s = Shape (x) k = Gather (s, one) c = Equal (k, one)
        y = If (c) <then_branch = a () => (float[n] p) { p = Squeeze (x, last) },
                    else_branch = b () => (float[n, 1] q) { q = Identity (x) }> }"""
    program = load(model(text, one=np.array(1), last=np.array([1])))
    assert op_names(program) == ["Squeeze"]
    assert [x.name for x in gk.onnx.export(program).graph.output] == ["y"]


# ---- Lowering and folding ----


def test_the_common_ops_lower_and_then_fuse_get_planned_memory_and_run_natively():
    assert len(LOWERINGS) >= 70 and all(map(onnx.defs.has, LOWERINGS))
    made = encoder(width=64)
    program = load(made, dims={"batch": 128, "tokens": 128})
    args = arguments(made, batch=128, tokens=128)
    in_numpy, in_c = (gk.compile(program, backend=backend) for backend in ("numpy", "c"))
    assert op_names(in_numpy.program) == []
    assert any(isinstance(x, ops.Fused) for _, x in in_numpy.program.walk())
    assert in_numpy.memory.peak_bytes > 0 and "in C:" in in_c.source
    for kernel in in_numpy, in_c:
        assert_close(kernel(*args), by_runtime(made, *args), tolerance=1e-3)


def test_shape_arithmetic_folds_as_far_as_sizes_are_known():
    arithmetic = {"Shape", "Concat"}
    dynamic = load(encoder())
    assert arithmetic & set(op_names(dynamic))
    fixed = load(encoder(), dims={"batch": 2, "tokens": 5})
    assert not arithmetic & set(op_names(fixed))
    assert fixed["qs0"].op.shape == (2, 5, 2, 8) and fixed.results[0].type == gk.f32[2, 5, 16]

    class FixSizes(gk.Transformer):
        def input_type(self, sym):
            return gk.i64[2, 5]

    later = gk.Pipeline([FixSizes(), Simplify()]).run(dynamic)
    assert not arithmetic & set(op_names(later)) and later["qs0"].type == gk.f32[2, 5, 2, 8]


def test_a_shape_may_be_static_in_part():
    text = """(float[n, 6] x) => (float[n, 2, 3] y) {
        s = Shape (x) rows = Gather (s, first) columns = Gather (s, second)
        half = Div (columns, two) to = Concat <axis = 0> (rows, two, half) y = Reshape (x, to) }"""
    made = model(text, first=np.array([0]), second=np.array([1]), two=np.array([2]))
    program, args = load(made), arguments(made)
    assert op_names(program) == ["Shape", "Gather", "Reshape"]
    assert program.results[0].type == gk.f32[None, 2, 3]
    assert_close(gk.interpret(program, *args), by_runtime(made, *args))
    assert_exports(program, args, by_runtime(made, *args))


# ---- Text and tools ----


def test_a_program_survives_its_text_and_a_pickle(tmp_path):
    program = load(image_net())
    assert "onnx.Conv_11(%image, %w1, pads=(1, 1, 1, 1))" in str(program)
    assert pickle.loads(pickle.dumps(program)) == program
    gk.save(program, tmp_path / "net.gk")
    (tmp_path / "net.pickle").write_bytes(pickle.dumps(program))
    run_python(f"""
import pickle, sys, graphkit as gk
gk.compile(gk.trace(lambda x: x + 1, gk.f32[2]))
assert "onnx" not in sys.modules
program = gk.load({str(tmp_path / "net.gk")!r})
assert program == pickle.load(open({str(tmp_path / "net.pickle")!r}, "rb"))
graph = gk.onnx.export(program).graph
assert graph.output[0].name == "scores"
assert graph.input[0].type.tensor_type.shape.dim[0].dim_param == "batch"
""")


def test_the_dialect_changes_the_meaning_of_no_text():
    class Softsign(ops.Elementwise):
        x: gk.Operand = gk.operand()

        def evaluate(self, x):
            return x

    class Interface(gk.Metadata):
        printed = True

    assert op.Add and op.Softsign and op.Conv
    text = "program f(%x: f32[2] with {}()) {{ %y = Add(%x, %x) %z = {}(%y) return %z }}"
    own = f"{Softsign.__module__}.{Softsign.__qualname__}".replace("<locals>.", "")
    program = gk.parse(text.format("Interface", own))
    assert [type(x) for _, x in program.walk()] == [ops.Add, Softsign]
    assert program["x"].get(Interface) is not None and "onnx." not in str(program["y"].op)
    for name in "Conv", "onnx.Conv", "onnx.Conv_12", "onnx.Nothing_1":
        with pytest.raises(gk.ParseError, match="expected an op"):
            gk.parse(text.format("Interface", name))


def test_patterns_read_weights_and_numbers():
    program = load(encoder())
    mine = opset(program)
    pattern = gk.Pattern(lambda x, w: mine.MatMul(x, w), constants={"w": gk.Array})
    assert [match["w"].shape for match in pattern.find(program)] == [(16, 16)] * 4
    (match,) = gk.Pattern(lambda x: mine.Pow(x, 2)).find(program)
    assert match["x"].name == "centred0"
    filled = model(
        "(float[2] x) => (float[2] y) { w = ConstantOfShape (two) y = Add (x, w) }",
        two=np.array([2]),
    )
    (match,) = gk.Pattern(lambda x, w: op.Add(x, w), constants={"w": gk.Array}).find(load(filled))
    assert match["w"].tolist() == [0, 0]


def test_paths_and_cost():
    program = load(image_net(), dims={"batch": 2})
    path = data_path(program, program["w2"], program["g"])
    assert [sym.name for sym in path] == ["w2", "d", "e", "f", "g"]
    cost = CostEstimate(program)
    assert cost[program["a"]].operations == 2 * (2 * 12 * 8 * 8) * (3 * 3 * 3)
    assert cost[program["i"]].operations == 2 * (2 * 5) * 192
    assert cost[program["h"]] == (0, 0)


def test_a_picture_of_a_part_has_its_statements_and_what_they_take():
    program = load(image_net())
    dot = draw(program, highlight="e", part=["d", "e"]).dot
    assert dot.count("->") == 8 and "onnx.Conv_11(%c" in dot and 'label="%c\\n' in dot
    assert "onnx.Relu" not in dot and "MaxPool" not in dot and "return" not in dot
    program["e"].name = "/a/name/as/long/as/exporters/make/them/norm_output_0"
    assert (
        "them/norm_output_0\\nonnx.BatchNorm"
        in draw(
            gk.Program(program.body),
        ).dot
    )
    inner = draw(load(with_blocks(LOOP)), part=["t2"]).dot
    assert "onnx.Loop_13" in inner and "onnx.Mul_13" in inner and "Concat" not in inner
