"""Loading and exporting: what is kept, external data, and what is refused."""

# ruff: noqa: E501  A row of a table reads best on one line.
import os
import random
import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import helper, parser
from onnx_dialect.models import (
    EXAMPLE_PASSES,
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
from graphkit import kit
from graphkit.backends.c import CBackend
from graphkit.onnx import CancelTransposes, ModelError, export, load, opset

TWO_WAY = """(float[batch, 4] b, float[?, "height × 2"] a) => (float[batch, 4] z, float[?, ?] y) {
    y = Neg (a) z = Add (b, w) }"""


def dims(info):
    return [x.dim_param or x.dim_value or None for x in info.type.tensor_type.shape.dim]


def test_inputs_and_results_are_the_graphs():
    made = model(TWO_WAY, w=(4,))
    made.graph.input.append(helper.make_tensor_value_info("w", 1, [4]))
    program = load(made)
    assert [(x.name, x.type) for x in program.inputs] == [
        ("b", gk.f32[None, 4]),
        ("a", gk.f32[None, None]),
    ]
    assert [x.name for x in program.results] == ["z", "y"]
    b, a = arguments(made)
    assert_close(gk.compile(program, backend="numpy")(a=a, b=b), by_runtime(made, b, a))
    assert program["y"].location.text == "y = Neg(a)" and program["w"].location is None


def test_dimensions_can_be_fixed():
    program = load(model(TWO_WAY, w=(4,)), dims={"batch": 7}, shapes={"a": (2, None)})
    assert [x.type for x in program.results] == [gk.f32[7, 4], gk.f32[2, None]]
    graph = export(program).graph
    assert [*map(dims, graph.input), dims(graph.output[0])] == [[7, 4], [2, "height × 2"], [7, 4]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": {"bach": 1}}, "no dimension 'bach'; it has 'batch', 'height × 2'"),
        ({"shapes": {"w": (4,)}}, "no input 'w'; it has 'a', 'b'"),
        ({"shapes": {"b": (1, 5)}}, r"input 'b' .* \('batch', 4\), which cannot be \(1, 5\)"),
        ({"dims": {"batch": -1}}, "a size cannot be -1"),
        ({"dims": {"batch": 1.5}}, "input 'b'.*'float' object"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(ModelError, match=message):
        load(model(TWO_WAY, w=(4,)), **options)


def described(made):
    made.producer_name, made.producer_version, made.model_version = "trainer", "3.1", 7
    made.domain, made.doc_string, made.graph.doc_string = "org.example", "A net.", "Its graph."
    helper.set_model_props(made, {"labels": "cat, dog"})
    made.graph.metadata_props.add(key="seed", value="1")
    made.graph.input[0].doc_string = "Pixels."
    made.graph.node[2].ClearField("domain")
    made.graph.node[2].doc_string = "The activation."
    made.graph.node[2].metadata_props.add(key="layer", value="1")
    made.graph.value_info.append(helper.make_tensor_value_info("c", 1, ["batch", 12, 8, 8]))
    return made


@pytest.mark.parametrize("passes", [[], EXAMPLE_PASSES])
@pytest.mark.parametrize("version", [13, 21])
def test_export_keeps_names_dimensions_and_metadata(passes, version):
    made = described(image_net(13))
    original, args = made.SerializeToString(), arguments(made)
    program = gk.Pipeline(passes).run(load(made))
    again = assert_exports(program, args, by_runtime(made, *args), opset=version)
    assert made.SerializeToString() == original
    assert again.opset_import[0].version == version
    fields = "producer_name producer_version model_version domain doc_string metadata_props"
    for field in fields.split():
        assert getattr(again, field) == getattr(made, field)
    for field in "name doc_string metadata_props input output value_info".split():
        assert getattr(again.graph, field) == getattr(made.graph, field)
    assert made.graph.node[2] in again.graph.node
    names = [node.name for node in again.graph.node if node.name]
    assert names == (["norm1", "norm2"] if passes else ["conv1", "norm1", "conv2", "norm2"])
    if not passes:
        assert {x.name: x for x in again.graph.initializer} == {
            x.name: x for x in made.graph.initializer
        }


def test_outputs_keep_their_names_whatever_gives_them():
    text = """(float[n, 2] x) => (float[n, 2] same, float[n, 2] x, float[n, 2] a, float[n, 2] b,
                                  float[2] w, float k) {
        t = Transpose (x) same = Transpose (t) a = Add (x, w) b = Add (w, x)
        k = Constant <value_float = 2.0> () }"""
    made = model(text, w=(2,))
    args = arguments(made)
    program = gk.Pipeline([CancelTransposes(), gk.transformers.Simplify()]).run(load(made))
    assert op_names(program) == ["Add"]
    again = assert_exports(program, args, by_runtime(made, *args))
    assert again.graph.output == made.graph.output
    results = gk.compile(program, backend="numpy")(*args)
    assert not np.shares_memory(results[0], args[0]) and results[4].flags.writeable


def test_an_output_that_is_no_longer_its_input_gets_another_name():
    class Negates(gk.Transformer):
        def transform_block(self, block, inputs):
            return gk.emit(opset(18).Neg(inputs[0]))

    x = np.float32([1, 2])
    assert_exports(Negates().run(load(model("(float[2] x) => (float[2] x) {}"))), [x], [-x])


def test_shared_weights_are_stored_once():
    text = "(float[20, 20] x) => (float[20, 20] y) { v = Identity (w) h = MatMul (x, w) y = MatMul (h, v) }"
    made = model(text, w=(20, 20))
    args = arguments(made)
    again = assert_exports(load(made), args, by_runtime(made, *args))
    assert [x.name for x in again.graph.initializer] == ["w"]


def test_names_stay_text():
    made = model("(float[2] x) => (float[2] y) { t = Relu (x) y = Neg (t) }")
    odd = '"); raise SystemExit #\n*/ <b>\x1b[31m'
    made.graph.name = made.graph.node[0].name = odd
    made.graph.node[0].output[0] = made.graph.node[1].input[0] = odd
    program, x = load(made), np.float32([-1, 2])
    for backend in "numpy", CBackend(min_work=0):
        assert gk.compile(program, backend=backend)(x).tolist() == [0, -2]
    assert gk.parse(str(program))[odd].type == gk.f32[2]
    node = export(program).graph.node[0]
    assert node.name == node.output[0] == odd


def test_functions_of_the_model_and_ancient_opsets():
    with_function = parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 18, "mine" : 1]>
        net (float[2] x) => (float[2] y) { y = mine.Twice (x) }
        <domain: "mine", opset_import: ["" : 18]>
        Twice (a) => (b) { b = Add (a, a) }""")
    assert gk.interpret(load(with_function), np.float32([1, 2])).tolist() == [2, 4]
    text = "(float[2, 3] x) => (float[2, 3] y) { y = Add <broadcast = 1, axis = 0> (x, w) }"
    ancient = load(model(text, 6, w=np.float32([1, 2])))
    assert gk.interpret(ancient, np.zeros((2, 3), np.float32)).tolist() == [[1] * 3, [2] * 3]


def test_weights_are_not_copied_on_a_call_and_print_briefly():
    made = model(
        "(float[1, 1000] x) => (float[1, 1000] y) { h = MatMul (x, w) y = Tanh (h) }",
        w=(1000, 1000),
    )
    program, args = load(made), arguments(made)
    for backend in "numpy", "c":
        kernel = gk.compile(program, backend=backend)
        kernel(*args)
        tracemalloc.start()
        kernel(*args)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 100_000

    class Fails(gk.Transformer):
        def transform(self, sym, op):
            raise ValueError("on purpose")

    with pytest.raises(gk.PassError) as caught:
        Fails().run(program)
    report = gk.Pipeline([gk.transformers.Lower()]).report(program).showing(diff=True, full=True)
    for text in str(caught.value), kit.format_program(program, brief=True), str(report):
        assert "f32[1000, 1000]" in text and len(text) < 5000


# ---- Export of what passes make ----


def test_operators_in_a_rule_are_exported_as_onnx_ops():
    made = model("(float[2, 3] x) => (float[2, 3] y) { y = Softsign (x) }")
    args = arguments(made)
    spelled = gk.rule(
        lambda x: opset(18).Softsign(x),
        lambda x: np.where(x > 0, x / (1 + abs(x)), (x.T / np.maximum(1 - x, 1).T).T),
    )
    again = assert_exports(gk.Rewriter([spelled]).run(load(made)), args, by_runtime(made, *args))
    assert {"Where", "Greater", "Transpose", "Max"} <= {x.op_type for x in again.graph.node}


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: np.sort(x), "cannot export %t1 = Call: it is not one of ONNX's ops"),
        (lambda x: x.__setitem__(0, 1) or x, "Store: ONNX has no ops with effects"),
        (lambda x: x * 1j, "Mul: .*complex|Mul: .*c64"),
        (lambda x: None, "no results"),
    ],
)
def test_what_onnx_cannot_say_is_refused(function, message):
    with pytest.raises(ModelError, match=message):
        export(gk.trace(function, gk.f32[3]))


def test_a_model_is_not_exported_to_an_older_opset():
    with pytest.raises(ModelError, match="to opset 11: the program needs 13"):
        export(load(image_net(13)), opset=11)


# ---- External data ----


@pytest.fixture
def saved(tmp_path):
    """The path of a model whose weights are beside it, in a folder of its own."""
    (tmp_path / "net").mkdir()
    path = tmp_path / "net" / "net.onnx"
    onnx.save(image_net(), path, save_as_external_data=True, location="weights.bin")
    return path


def test_external_data_both_ways(saved, tmp_path, monkeypatch):
    args = arguments(image_net())
    expected = by_runtime(image_net(), *args)
    monkeypatch.chdir(saved.parent)
    program = load("net.onnx")
    assert program == load(image_net())
    out = tmp_path / "out.onnx"
    for _ in range(2):  # The second time replaces the files.
        export(program, out, external_data=True)
        assert sorted(x.name for x in tmp_path.iterdir()) == ["net", "out.onnx", "out.onnx.data"]
        assert out.stat().st_size < 3000 < (tmp_path / "out.onnx.data").stat().st_size < 20_000
    onnx.checker.check_model(out, full_check=True)
    assert_close(by_runtime(out, *args), expected)
    assert_close(gk.interpret(load(out), *args), expected)


def test_a_model_that_is_too_large_for_one_file_gets_external_data(tmp_path, monkeypatch):
    monkeypatch.setattr("graphkit.onnx.exporter._LARGEST_FILE", 5000)
    export(load(image_net()), tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx.data").exists()


def test_a_failed_export_leaves_the_old_file(saved):
    before = saved.read_bytes()
    with pytest.raises(ModelError):
        export(gk.trace(np.sort, gk.f32[3]), saved)
    assert saved.read_bytes() == before
    with pytest.raises(FileNotFoundError, match="nowhere"):
        export(load(saved), saved.parent / "nowhere" / "out.onnx")
    with pytest.raises(ModelError, match="not a plain file"):
        export(load(saved), saved.parent)


@pytest.mark.parametrize("way", ["up", "absolute", "link", "linked folder", "hard link"])
def test_a_model_reads_nothing_outside_its_folder(saved, tmp_path, monkeypatch, way):
    outside = tmp_path / "outside.bin"
    (saved.parent / "weights.bin").rename(outside)
    (saved.parent / "link.bin").symlink_to(outside)
    (saved.parent / "folder").symlink_to(tmp_path)
    if way == "hard link":
        os.link(outside, saved.parent / "hard.bin")
    location = {
        "up": "../outside.bin",
        "absolute": str(outside),
        "link": "link.bin",
        "linked folder": "folder/outside.bin",
        "hard link": "hard.bin",
    }[way]
    made = onnx.load(saved, load_external_data=False)
    for entry in (x for tensor in made.graph.initializer for x in tensor.external_data):
        entry.value = location if entry.key == "location" else entry.value
    saved.write_bytes(made.SerializeToString())
    monkeypatch.chdir(saved.parent)
    for path in saved, saved.name:
        with pytest.raises(ModelError, match="the weight 'w1' of the Conv node 'conv1'"):
            load(path)


def test_external_data_needs_its_file_and_a_path(saved, monkeypatch):
    monkeypatch.chdir(saved.parent)
    with pytest.raises(ModelError, match=r"'w1' .* give the path"):
        load(onnx.load(saved, load_external_data=False))
    (saved.parent / "weights.bin").write_bytes(b"short")
    with pytest.raises(ModelError, match=r"'w1' .* exceeds"):
        load(saved)


# ---- Errors ----


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(float[2] x) => (float[2] y) { [n] y = Magic (x) }", "Magic node 'n': opset 18 has no such op"),
        ("(float[2] x) => (float[2] y) { y = my.Gelu (x) }", "my.Gelu node that gives 'y': only .* standard"),
        ("(string[2] x) => (string[2] y) { [n] y = Identity (x) }", "input 'x' of the Identity node 'n': .* string"),
        ("(float[2] x) => (bfloat16[2] y) { [n] y = Cast <to = 16> (x) }", "Cast node 'n': .* bfloat16"),
        ("(float[2] x) => (seq(float[2]) y) { [n] y = SequenceConstruct (x) }", "node 'n': sequence values"),
        ("(float[] x) => (float[] y) { [n] y = Neg (x) }", "input 'x' .* rank is unknown"),
        ("(float[2] x) => (float[2] y) { [n] y = Add (x, z) }", "node 'n': nothing before it defines 'z'"),
        ("(float[2] x) => (float[2] y) { [n] y = Add (x) }", "node 'n': it lacks the input 'B'"),
        ("(float[2] x) => (float[2] y) { [n] y = Neg (x, x) }", "node 'n': it has 2 inputs"),
        ("(float[2] x) => (float[2] y) { [n] y, z = Neg (x) }", "node 'n': it cannot have 2 outputs"),
        ("(float[2] x) => (float[2] y) { [n] y = Neg <k = 1> (x) }", "node 'n': its attribute 'k'"),
        ("(float[2] x) => (float[2] y) { [n] y = Concat (x) }", "node 'n': it lacks the attribute 'axis'"),
        ("(float[2] x) => (float[2] y) { y = Neg (x) [n] y = Abs (x) }", "node 'n': 'y' is defined twice"),
        ("(float[2] x) => (float[2] y) { z = Neg (x) }", "output 'y': nothing before"),
        ("(float[2] x, float[3] z) => (float[2] y) { [n] y = Add (x, z) }", "node 'n': Incompatible"),
        ("(float[?] x) => (float[?] y) { [n] t = Squeeze (x) y = Neg (t) }", "node 'n': the rank"),
        (
            "(bool c) => (float y) { y = If (c) <then_branch = a () => (float p) { [n] p = Magic (c) },"
            " else_branch = b () => (float q) { q = Magic (c) }> }",
            "^cannot load the Magic node 'n'",
        ),
    ],
)  # fmt: skip
def test_an_error_is_one_sentence_that_names_the_node(text, message):
    with pytest.raises(ModelError, match=message) as caught:
        load(model(text))
    assert "\n" not in str(caught.value) and len(str(caught.value)) < 200


def test_a_declared_rank_serves_where_none_can_be_inferred():
    program = load(model("(float[?, ?] x) => (float[?] y) { y = Squeeze (x) }"))
    assert gk.compile(program, backend="numpy")(np.ones((1, 3), np.float32)).shape == (3,)
    with pytest.raises(gk.ConstraintError, match=r"Squeeze gave f32\[2, 3\]"):
        gk.interpret(program, np.ones((2, 3), np.float32))


@pytest.mark.parametrize("data", [b"", b"version https://git-lfs", b"\x08\x07", b"\xff" * 9])
def test_a_file_that_is_no_model(tmp_path, data):
    (tmp_path / "bad.onnx").write_bytes(data)
    with pytest.raises(ModelError, match=r"bad\.onnx.*damaged or not ONNX"):
        load(tmp_path / "bad.onnx")


def test_a_damaged_file_is_refused_in_one_line_or_is_another_valid_model(tmp_path):
    whole, rng, refused = encoder(width=2).SerializeToString(), random.Random(0), 0
    for _ in range(150):
        data = bytearray(whole[: rng.randrange(len(whole))] if rng.random() < 0.1 else whole)
        data[rng.randrange(len(data))] = rng.randrange(256)
        (tmp_path / "bad.onnx").write_bytes(data)
        try:
            gk.verify(load(tmp_path / "bad.onnx"))
        except ModelError as error:
            refused += 1
            assert "\n" not in str(error)
    assert refused > 75
