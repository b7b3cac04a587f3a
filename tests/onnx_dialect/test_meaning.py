"""Old versions of ops, and corners that ONNX's node tests leave out, against ONNX Runtime."""

# ruff: noqa: E501  A row of a table reads best on one line.
import numpy as np
import onnx
import pytest
from onnx_dialect.models import arguments, assert_close, assert_exports, by_runtime, model, op_names

import graphkit as gk
from graphkit.onnx import load

IMAGE, CUBE = "float[2, 4, 7, 6] x", "float[3, 4, 5] x"
WEIGHTS = {
    **{"w": (6, 2, 3, 2), "dw": (4, 1, 3, 3), "dm": (8, 1, 2, 2), "tw": (4, 3, 2, 2), "b6": (6,)},
    **{"c": (4,), "m": (5, 2), "m7": (6, 7), "full": (4, 7, 6), "r": (1, 4, 4), "rw": (1, 4, 5)},
    **{"lw": (1, 16, 5), "lr": (1, 16, 4), "gw": (1, 12, 5), "gr": (1, 12, 4)},
    "positive": np.float32([0.5, 1, 2, 3]),
    "scales": np.float32([1, 1, 2, 1.5]),
    "none": np.float32([]),
    "low": np.float32(-0.5),
    "high": np.float32(0.25),
    **{name: np.array(value) for name, value in {
        "i0": 0, "i1": 1, "one": [1], "two": [2], "three": [3], "last": [-1], "far": [-100], "end": [2**63 - 1],
        "start": [-(2**63)], "picks": [[0, -1], [2, 1]], "flat": [0, -1], "parts": [1, 3],
        "pads": [0, 1, 2, 0, 2, -1], "grow": [0, 1, 2, 0, 2, 1], "wide": [2, 1, 1, 5],
        "times": [1, 2, 1],
    }.items()},
}  # fmt: skip
POOL = "kernel_shape = [3, 2], strides = [2, 3]"
# The opsets, the input, the nodes, and whether they all have a lowering.
CASES = [
    ((7, 11, 13), CUBE, "y = Softmax <axis = 1> (x)", True),
    ((7, 13), CUBE, "y = Softmax (x)", True),
    ((7, 11, 13), CUBE, "y = LogSoftmax <axis = 0> (x)", True),
    ((7, 11, 13), CUBE, "y = Hardmax <axis = 1> (x)", False),
    ((7, 9, 15), IMAGE, "y = BatchNormalization <momentum = 0.5> (x, c, c, c, positive)", True),
    ((7, 22), IMAGE, "y = InstanceNormalization (x, c, positive)", True),
    ((21,), IMAGE, "y = GroupNormalization <num_groups = 2> (x, c, positive)", True),
    ((17,), IMAGE, "y = LayerNormalization <axis = 1> (x, full)", True),
    ((7, 13), IMAGE, "y = LRN <size = 3, alpha = 0.5> (x)", True),
    ((9, 13), IMAGE, "y = MeanVarianceNormalization <axes = [0, 2, 3]> (x)", False),
    ((7, 11), IMAGE, "y = Conv <group = 2, pads = [1, 0, 2, 1], strides = [2, 1]> (x, w, b6)", True),
    ((11,), IMAGE, "y = Conv <group = 2, dilations = [2, 3]> (x, w)", True),
    ((11,), IMAGE, 'y = Conv <group = 2, auto_pad = "SAME_LOWER", strides = [2, 2]> (x, w)', True),
    ((11,), IMAGE, 'y = Conv <group = 4, auto_pad = "SAME_UPPER", strides = [3, 2]> (x, dw, c)', True),
    ((11,), IMAGE, 'y = Conv <group = 4, auto_pad = "VALID"> (x, dm)', True),
    ((7, 11), IMAGE, "y = ConvTranspose <strides = [2, 2]> (x, tw)", False),
    ((7, 12, 22), IMAGE, f"y = MaxPool <{POOL}, pads = [1, 1, 1, 0]> (x)", True),
    ((10, 12, 22), IMAGE, f"y = MaxPool <{POOL}, pads = [1, 1, 1, 1], ceil_mode = 1> (x)", True),
    ((22,), IMAGE, f"y = MaxPool <{POOL}, pads = [0, 0, 0, 1], ceil_mode = 1> (x)", True),
    ((12,), IMAGE, 'y = MaxPool <kernel_shape = [4, 3], strides = [2, 2], auto_pad = "SAME_UPPER"> (x)', True),
    ((12,), IMAGE, f"y = MaxPool <{POOL}, dilations = [2, 1]> (x)", True),
    ((12,), "float[1, 2, 130] x", "y = MaxPool <kernel_shape = [60], strides = [7]> (x)", True),
    ((11,), "float[1, 2, 130] x", "y = AveragePool <kernel_shape = [60], pads = [3, 9]> (x)", True),
    ((7, 11), IMAGE, f"y = AveragePool <{POOL}, pads = [1, 1, 2, 0]> (x)", True),
    ((11, 19), IMAGE, f"y = AveragePool <{POOL}, pads = [1, 1, 0, 0], ceil_mode = 1> (x)", True),
    ((19,), IMAGE, f"y = AveragePool <{POOL}, pads = [1, 1, 0, 0], ceil_mode = 1, count_include_pad = 1> (x)", True),
    ((19,), IMAGE, f"y = AveragePool <{POOL}, dilations = [2, 4], ceil_mode = 1, count_include_pad = 1> (x)", True),
    ((11,), IMAGE, 'y = AveragePool <kernel_shape = [4, 3], strides = [2, 2], auto_pad = "SAME_LOWER"> (x)', True),
    ((7,), CUBE, "y = GlobalMaxPool (x)", True),
    ((7, 9), IMAGE, "a = Flatten <axis = 3> (x) y = Gemm <alpha = 2.0, beta = 0.5> (a, m7, low)", True),
    ((7, 13), CUBE, "y = MatMul (x, m)", True),
    ((7,), CUBE, "y = Clip <min = -0.5> (x)", True),
    ((11, 13), CUBE, "y = Clip (x, , high)", True),
    ((7, 10), CUBE, "y, mask = Dropout <ratio = 0.5> (x)", True),
    ((7, 11, 13), CUBE, "y = ReduceMean <axes = [0, 2], keepdims = 0> (x)", True),
    ((7, 11), CUBE, "y = ReduceSum (x)", True),
    ((7, 13), CUBE, "y = ReduceMax <axes = [1]> (x)", True),
    ((18,), CUBE, "y = ReduceL2 <keepdims = 0> (x, last)", True),
    ((7, 12), CUBE, "y = ArgMax <axis = 1, keepdims = 0> (x)", True),
    ((7,), CUBE, "y = Slice <starts = [1], ends = [-1], axes = [2]> (x)", True),
    ((10, 13), CUBE, "y = Slice (x, one, end, two, two)", True),
    ((13,), CUBE, "y = Slice (x, last, start, one, last)", True),
    ((7,), CUBE, 'y = Pad <pads = [0, 1, 2, 0, 2, 1], value = 1.5> (x)', True),
    ((7,), CUBE, 'y = Pad <pads = [0, 1, 2, 0, 2, 1], mode = "edge"> (x)', True),
    ((11, 18), CUBE, "y = Pad (x, pads, low)", True),
    ((11,), CUBE, 'y = Pad <mode = "reflect"> (x, grow)', True),
    ((7, 11), CUBE, "a, y = Split <axis = 1, split = [1, 3]> (x)", True),
    ((7, 13), CUBE, "a, y = Split <axis = 1> (x)", True),
    ((13, 18), CUBE, "a, y = Split <axis = 1> (x, parts)", True),
    ((7, 11), CUBE, "a = Unsqueeze <axes = [0, 4]> (x) y = Squeeze <axes = [4]> (a)", True),
    ((7, 14), CUBE, "y = Reshape (x, flat)", True),
    ((8,), "float[3, 4, 1] x", "y = Expand (x, wide)", True),
    ((7,), CUBE, "y = Tile (x, times)", True),
    ((11,), CUBE, "y = Gather <axis = 1> (x, picks)", True),
    ((7,), CUBE, "y = Gather <axis = 2> (x, i1)", True),
    ((11, 13), CUBE, "y = GatherND (x, picks)", True),
    ((11, 14), CUBE, "y = CumSum <reverse = 1> (x, i1)", True),
    ((14,), CUBE, "y = Trilu <upper = 0> (x, i1)", True),
    ((7,), CUBE, "y, at = TopK <k = 2> (x)", False),
    ((10, 11), CUBE, "y, at = TopK (x, two)", False),
    ((7,), IMAGE, "y = Upsample <scales = [1.0, 1.0, 2.0, 3.0]> (x)", False),
    ((9,), IMAGE, "y = Upsample (x, scales)", False),
    ((9,), IMAGE, 'y = Upsample <mode = "linear"> (x, scales)', False),
    ((10,), IMAGE, "y = Resize (x, scales)", False),
    ((10,), IMAGE, 'y = Resize <mode = "linear"> (x, scales)', False),
    ((11, 13), IMAGE, "y = Resize (x, none, scales)", False),
    ((7, 11), IMAGE, "y = DepthToSpace <blocksize = 2> (x)", False),
    ((7, 14), CUBE, "y = RNN <hidden_size = 4> (x, rw, r)", False),
    ((7, 14), CUBE, '"", y = GRU <hidden_size = 4> (x, gw, gr)', False),
    ((7, 14), CUBE, 'a, "", y = LSTM <hidden_size = 4> (x, lw, lr)', False),
    ((12,), CUBE, "y = GreaterOrEqual (x, low)", True),
    ((9,), "float x", "a = Erf (x) b = Cast <to = 6> (a) c1 = Cast <to = 1> (b) y = Max (c1, low)", True),
    ((7,), CUBE, "y = Selu (x)", True),
    ((13,), "int64[4, 5] x", "a = Add (x, one) b = Mul (a, far) y = Div (b, three)", True),
]  # fmt: skip


def built(version, input, nodes):
    words = set(nodes.replace(",", " ").replace("(", " ").replace(")", " ").split())
    weights = {name: x for name, x in WEIGHTS.items() if name in words}
    made = model(f"({input}) => (float y) {{ {nodes} }}", version, **weights)
    made.graph.output[0].ClearField("type")
    return made


def with_dynamic_sizes(made):
    copy = onnx.ModelProto.FromString(made.SerializeToString())
    for dim in copy.graph.input[0].type.tensor_type.shape.dim:
        dim.Clear()
    return copy


@pytest.mark.parametrize(
    ("version", "input", "nodes", "is_lowered"),
    [(version, *case) for versions, *case in CASES for version in versions],
)
def test_every_way_to_run_it_agrees_with_the_runtime(version, input, nodes, is_lowered):
    made = built(version, input, nodes)
    args = arguments(made)
    expected = by_runtime(made, *args)
    for program in load(made), load(with_dynamic_sizes(made)):
        kernel = gk.compile(program, backend="numpy")
        assert_close(kernel(*args), expected)
        assert (op_names(kernel.program) == []) == is_lowered
        assert_close(gk.interpret(program, *args), expected)
    assert_exports(load(made), args, expected)
    assert_exports(program, args, expected, opset=max(version, 21))
