"""Small models, written in ONNX's text syntax, and ONNX Runtime as a second opinion."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper, parser

import graphkit as gk
from graphkit.onnx import CancelTransposes, FoldBatchNorm, FuseGelu, FuseLayerNorm, MergeQKV, OnnxOp
from graphkit.onnx.tensors import DTYPES

onnxruntime.set_default_logger_severity(4)
EXAMPLE_PASSES = [FoldBatchNorm(), FuseLayerNorm(), FuseGelu(), MergeQKV(), CancelTransposes()]


def model(text, version=18, seed=0, **weights):
    """`text` is `(inputs) => (outputs) {nodes}`. A weight is an array, or a shape to draw."""
    made = parser.parse_model(f'<ir_version: 10, opset_import: ["" : {version}]> net {text}')
    rng = np.random.default_rng(seed)
    for name, value in weights.items():
        array = rng.normal(0, 0.5, value).astype(np.float32) if type(value) is tuple else value
        made.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return made


def arguments(made, seed=0, **sizes):
    """Random inputs. Integers are 0 or 1, and a dynamic size is 3 unless it is given."""
    rng, found = np.random.default_rng(seed), []
    for info in _inputs(made):
        tensor = info.type.tensor_type
        shape = [
            x.dim_value if x.HasField("dim_value") else sizes.get(x.dim_param, 3)
            for x in tensor.shape.dim
        ]
        dtype = DTYPES[tensor.elem_type]
        values = rng.normal(size=shape) if dtype.kind == "f" else rng.integers(0, 2, shape)
        found.append(np.asarray(values, dtype))
    return found


def _inputs(made):
    weights = {x.name for x in made.graph.initializer}
    return [x for x in made.graph.input if x.name not in weights]


def by_runtime(made, *args):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    source = made.SerializeToString() if isinstance(made, onnx.ModelProto) else made
    session = onnxruntime.InferenceSession(source, options)
    return session.run(None, {x.name: value for x, value in zip(session.get_inputs(), args)})


def assert_close(found, expected, tolerance=1e-4):
    found = found if isinstance(found, tuple | list) else [found]
    for a, b in zip(found, expected, strict=True):
        assert (type(a), a.dtype, a.shape) == (np.ndarray, b.dtype, b.shape)
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


def assert_exports(program, args, expected, **options):
    """The exported model passes the checker, and ONNX Runtime gives these results for it."""
    exported = gk.onnx.export(program, **options)
    onnx.checker.check_model(exported, full_check=True)
    assert_close(by_runtime(exported, *args), expected)
    return exported


def op_names(program):
    return [op.schema.name for _, op in program.walk() if isinstance(op, OnnxOp)]


def image_net(version=13):
    """Two convolutions with batch normalisation, a residual sum, pooling and a classifier."""
    text = """(float[batch, 3, 8, 8] image) => (float[batch, 5] scores) {
        [conv1] a = Conv <pads = [1, 1, 1, 1]> (image, w1)
        [norm1] b = BatchNormalization (a, scale, shift, mean, variance)
        c = Relu (b)
        [conv2] d = Conv <pads = [1, 1, 1, 1], group = 2> (c, w2, bias)
        [norm2] e = BatchNormalization <epsilon = 0.01> (d, scale, shift, mean, variance)
        f = Add (e, c)
        g = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (f)
        h = Flatten (g)
        i = Gemm <transB = 1> (h, w3, offset)
        scores = Softmax (i)
    }"""
    per_channel = dict.fromkeys(["scale", "shift", "mean", "bias"], (12,))
    variance = np.linspace(0.5, 2, 12, dtype=np.float32)
    weights = {"w1": (12, 3, 3, 3), "w2": (12, 6, 3, 3), "w3": (5, 192), "offset": (5,)}
    return model(text, version, variance=variance, **per_channel, **weights)


def encoder(layers=1, width=16, version=11, seed=0):
    """A transformer as exporters spell it out, with shape arithmetic for the attention's heads."""
    weights = {"table": (50, width), "two": np.float32(2), "eps": np.float32(1e-5)}
    weights |= {"root2": np.float32(2**0.5), "one": np.float32(1), "half": np.float32(0.5)}
    weights |= {"front": np.array([0, 1]), "heads": np.array([2, width // 2])}
    lines = ["x0 = Gather (table, ids)"]
    axes = "<axes = [-1]> ({})" if version < 18 else "({}, last)"
    if version >= 18:
        weights["last"] = np.array([-1])
    for n in range(layers):
        weights |= {f"w{x}{n}": (width, width) for x in "qkvo"}
        weights |= {f"gain{n}": (width,), f"bias{n}": (width,)}
        text = f"""
            shape# = Shape (x#)
            leading# = Gather (shape#, front)
            split# = Concat <axis = 0> (leading#, heads)
            q# = MatMul (x#, wq#)
            k# = MatMul (x#, wk#)
            v# = MatMul (x#, wv#)
            qs# = Reshape (q#, split#)
            ks# = Reshape (k#, split#)
            vs# = Reshape (v#, split#)
            qt# = Transpose <perm = [0, 2, 1, 3]> (qs#)
            kh# = Transpose <perm = [0, 2, 1, 3]> (ks#)
            kt# = Transpose <perm = [0, 1, 3, 2]> (kh#)
            vt# = Transpose <perm = [0, 2, 1, 3]> (vs#)
            logits# = MatMul (qt#, kt#)
            attention# = Softmax <axis = 3> (logits#)
            mixed# = MatMul (attention#, vt#)
            back# = Transpose <perm = [0, 2, 1, 3]> (mixed#)
            joined# = Reshape (back#, shape#)
            h# = MatMul (joined#, wo#)
            scaled# = Div (h#, root2)
            erf# = Erf (scaled#)
            gate# = Add (erf#, one)
            gated# = Mul (h#, gate#)
            gelu# = Mul (gated#, half)
            sum# = Add (gelu#, x#)
            mean# = ReduceMean {axes.format("sum#")}
            centred# = Sub (sum#, mean#)
            square# = Pow (centred#, two)
            variance# = ReduceMean {axes.format("square#")}
            safe# = Add (variance#, eps)
            deviation# = Sqrt (safe#)
            unit# = Div (centred#, deviation#)
            amplified# = Mul (unit#, gain#)
            x{n + 1} = Add (amplified#, bias#)"""
        lines.append(text.replace("#", str(n)))
    ends = f"(int64[batch, tokens] ids) => (float[batch, tokens, {width}] x{layers})"
    return model(f"{ends} {{ {' '.join(lines)} }}", version, seed, **weights)
