"""ONNX's own tests of single nodes, which the onnx package generates."""

import warnings
from typing import NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

import graphkit as gk
from graphkit.onnx import ModelError, export, load
from graphkit.onnx.tensors import DTYPES


class NodeCase(NamedTuple):
    name: str
    model: onnx.ModelProto
    inputs: list
    outputs: list
    rtol: float
    atol: float


def numeric_cases():
    """Those of the standard domain whose inputs and outputs are all numeric tensors."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        generated = collect_testcases()
    found = []
    for case in sorted(generated, key=lambda case: case.name):
        graph = case.model.graph
        is_numeric = all(
            x.type.tensor_type.elem_type in DTYPES for x in (*graph.input, *graph.output)
        )
        if is_numeric and all(node.domain in ("", "ai.onnx") for node in graph.node):
            inputs, outputs = ([*map(_array, values)] for values in case.data_sets[0])
            found.append(NodeCase(case.name, case.model, inputs, outputs, case.rtol, case.atol))
    return found


def _array(value):
    return (
        numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
    )


def compiled(case, backend="numpy"):
    results = gk.compile(load(case.model), backend=backend)(*case.inputs)
    return results if isinstance(results, tuple) else [results]


def exported(case):
    model = export(load(case.model))
    onnx.checker.check_model(model, full_check=True)
    return by_reference(case._replace(model=model))


def by_reference(case):
    feeds = {x.name: value for x, value in zip(case.model.graph.input, case.inputs)}
    return ReferenceEvaluator(case.model).run(None, feeds)


def assert_right(case, results):
    for found, expected in zip(results, case.outputs, strict=True):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(found, expected, rtol=case.rtol, atol=case.atol)
        else:
            np.testing.assert_array_equal(found, expected)


def verdict(case, run):
    """ "right", "refused" by load, "wrong" in its values or "failed" with an error, and why."""
    try:
        with warnings.catch_warnings(action="ignore"):
            assert_right(case, run(case))
    except Exception as error:
        kinds = {ModelError: "refused", AssertionError: "wrong", Exception: "failed"}
        kind = next(name for base, name in kinds.items() if isinstance(error, base))
        return kind, " ".join(f"{type(error).__name__}: {error}".split())[:300]
    return "right", ""
