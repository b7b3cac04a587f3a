"""A property test for each of the example passes, and finding a wrong one."""

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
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
from graphkit.onnx import (
    CancelTransposes,
    FoldBatchNorm,
    FuseGelu,
    FuseLayerNorm,
    MergeQKV,
    OpsetRewriter,
    export,
    load,
)
from graphkit.testing import assert_preserves

versions = st.sampled_from([9, 11, 13, 17, 18, 21])
sizes = st.integers(1, 4)
some = settings(max_examples=30)


def rewritten(subject, made):
    """The ops after a pass, which must keep the results, here and in ONNX Runtime."""
    args = arguments(made)
    program = assert_preserves(subject, load(made), *args, atol=1e-4)
    assert_exports(program, args, by_runtime(made, *args))
    return op_names(program)


def tensor(name, shape):
    return f"float[{', '.join(map(str, shape))}] {name}"


@some
@given(
    versions,
    st.integers(1, 2),
    sizes,
    sizes,
    st.booleans(),
    st.sampled_from(["", "shared", "input"]),
)
def test_fold_batch_norm(version, rank, groups, each, has_bias, obstacle):
    channels, any_shape = groups * each, "?" * (rank + 2)
    weights = {"w": (channels, 2, *[2] * rank), "b": (channels,), "shift": (channels,)}
    weights |= {"mean": (channels,), "variance": np.linspace(0.1, 2, channels, dtype=np.float32)}
    inputs, outputs = [tensor("x", ["n", 2 * groups, *[4] * rank])], [tensor("y", any_shape)]
    if obstacle == "input":
        inputs.append(tensor("scale", [channels]))
    else:
        weights["scale"] = (channels,)
    outputs += [tensor("c", any_shape)] * (obstacle == "shared")
    text = f"""({", ".join(inputs)}) => ({", ".join(outputs)}) {{
        c = Conv <group = {groups}> (x, w{", b" * has_bias})
        y = BatchNormalization <epsilon = 0.1> (c, scale, shift, mean, variance) }}"""
    left = rewritten(FoldBatchNorm(), model(text, version, **weights))
    assert left == ["Conv", *["BatchNormalization"] * bool(obstacle)]


@some
@given(versions, st.lists(st.integers(2, 3), min_size=1, max_size=3), st.data())
def test_fuse_layer_norm(version, shape, data):
    rank = len(shape)
    axes = data.draw(st.lists(st.integers(0, rank - 1), min_size=1, unique=True))
    power = data.draw(st.sampled_from([2, 2, 2, 4]))
    first = data.draw(st.sampled_from([min(axes), rank - 1]))
    spelled = [axis - rank * (version >= 11 and data.draw(st.booleans())) for axis in axes]
    mean = f"ReduceMean <axes = {spelled}> ({{}})" if version < 18 else "ReduceMean ({}, axes)"
    text = f"""({tensor("x", shape)}) => ({tensor("y", shape)}) {{
        m = {mean.format("x")} d = Sub (x, m) p = Pow (d, power) v = {mean.format("p")}
        e = Add (eps, v) s = Sqrt (e) u = Div (d, s) g = Mul (gain, u) y = Add (g, bias) }}"""
    weights = {
        "gain": tuple(shape[first:]),
        "bias": tuple(shape[first:]),
        "axes": np.array(spelled),
    }
    made = model(text, version, power=np.float32(power), eps=np.float32(0.01), **weights)
    is_norm = power == 2 and sorted(axes) == list(range(first, rank))
    assert (rewritten(FuseLayerNorm(), made) == ["LayerNormalization"]) == is_norm


@some
@given(
    versions,
    st.permutations(["x", "gate", "half"]),
    st.sampled_from([(2**0.5, 0.5), (2**0.5, 0.5), (1.4, 0.5), (2**0.5, 0.6)]),
)
def test_fuse_gelu(version, factors, numbers):
    text = """(float[n, 3] x) => (float[n, 3] y) {{
        d = Div (x, root) e = Erf (d) gate = Add (one, e) m = Mul ({}, {}) y = Mul ({}, m) }}"""
    root, half, one = np.float32([*numbers, 1])
    made = model(text.format(*factors), version, root=root, half=half, one=one)
    assert (rewritten(FuseGelu(), made) == ["Gelu"]) == (numbers == (2**0.5, 0.5))


@some
@given(versions, st.lists(sizes, max_size=2), st.lists(sizes, min_size=2, max_size=4))
def test_merge_qkv(version, batch, widths):
    outputs = ", ".join(tensor(f"y{k}", [*batch, width]) for k, width in enumerate(widths))
    nodes = " ".join(f"y{k} = MatMul (x, w{k})" for k in range(len(widths)))
    weights = {f"w{k}": (3, width) for k, width in enumerate(widths)}
    made = model(f"({tensor('x', [*batch, 3])}) => ({outputs}) {{ {nodes} }}", version, **weights)
    assert rewritten(MergeQKV(), made).count("MatMul") == {2: 2, 3: 1, 4: 2}[len(widths)]


@some
@given(versions, st.lists(st.none() | st.permutations(range(3)), min_size=2, max_size=4))
def test_cancel_transposes(version, orders):
    nodes, overall = [], np.empty((2, 3, 4))
    for k, order in enumerate(orders):
        nodes.append(f"x{k + 1} = Transpose {f'<perm = {order}>' if order else ''} (x{k})")
        overall = overall.transpose(order)
    text = f"(float[2, 3, 4] x0) => (float[?, ?, ?] x{len(orders)}) {{ {' '.join(nodes)} }}"
    left = rewritten(CancelTransposes(), model(text, version))
    assert left == ["Transpose"] * (overall.shape != (2, 3, 4))


@pytest.mark.parametrize("version", [11, 18])
def test_a_transformer_goes_through_them_all_and_is_exported_in_the_opset_that_it_needs(version):
    made = encoder(layers=2, version=version)
    args = arguments(made)
    program = gk.Pipeline(EXAMPLE_PASSES).check(load(made), *args)
    names = op_names(program)
    counts = [names.count(x) for x in ("LayerNormalization", "Gelu", "Split", "Transpose", "Erf")]
    assert counts == [2, 2, 2, 8, 0]
    assert assert_exports(program, args, by_runtime(made, *args)).opset_import[0].version == 20
    assert_close(gk.compile(program, backend="numpy")(*args), by_runtime(made, *args))


class ErfIsTanh(OpsetRewriter):
    def rules_for(self, op):
        yield gk.rule(lambda x, c: op.Erf(op.Div(x, c)), lambda x: op.Tanh(x))


class MistakesEpsilon(FoldBatchNorm):
    def folded(self, conv, norm):
        return super().folded(conv, norm.replace(epsilon=norm.momentum))


@pytest.mark.parametrize(
    ("wrong", "made", "nodes"),
    [
        (ErfIsTanh(), encoder(layers=4, width=32), ["Div", "Erf"]),
        (MistakesEpsilon(), image_net(), ["Conv", "BatchNormalization"]),
    ],
)
def test_a_wrong_rewrite_is_reduced_to_a_few_nodes_that_can_be_exported(wrong, made, nodes):
    args = arguments(made, tokens=20)
    with pytest.raises(gk.MiscompileError) as caught:
        gk.Pipeline([FuseLayerNorm(), wrong, CancelTransposes()]).check(load(made), *args)
    assert caught.value.pass_name == wrong.name and len(str(caught.value)) < 6000
    small = export(caught.value.program)
    onnx.checker.check_model(small, full_check=True)
    assert [node.op_type for node in small.graph.node] == nodes
    after = export(wrong.run(load(small)))
    assert not np.allclose(by_runtime(small, *args), by_runtime(after, *args), rtol=1e-4)
