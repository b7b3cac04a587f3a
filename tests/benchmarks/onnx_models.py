"""ONNX's node tests, its nine CNNs, and MiniLM against ONNX Runtime and the reference evaluator.

    python tests/benchmarks/onnx_models.py [nodes] [cnns] [speed] [loading]

MiniLM is downloaded from the Hugging Face Hub, which takes the `bench` extra.
"""

import subprocess
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

sys.path.insert(0, str(Path(__file__).parents[1]))

from onnx_dialect import node_cases
from onnx_dialect.models import EXAMPLE_PASSES, arguments, by_runtime, op_names

import graphkit as gk
from graphkit.onnx import export, load

SIZES = {"batch_size": 8, "sequence_length": 128}


def minilm():
    from huggingface_hub import hf_hub_download

    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def tokens():
    """Random words, in sentences of several lengths."""
    rng = np.random.default_rng(0)
    shape = tuple(SIZES.values())
    mask = np.arange(shape[1]) < rng.integers(16, shape[1] + 1, (shape[0], 1))
    return [rng.integers(1000, 30000, shape), mask.astype(np.int64), np.zeros(shape, np.int64)]


def nodes():
    cases = node_cases.numeric_cases()
    ways = {
        "loaded and compiled (target 92%)": node_cases.compiled,
        "exported, and run by the reference (target 92%)": node_cases.exported,
        "the reference, on the originals": node_cases.by_reference,
    }
    for title, run in ways.items():
        names = defaultdict(list)
        for case in cases:
            names[node_cases.verdict(case, run)[0]].append(case.name.removeprefix("test_"))
        right = len(names.pop("right"))
        print(f"{title}: {right} of {len(cases)}, {right / len(cases):.1%}")
        for kind, listed in names.items():
            print(f"  {len(listed)} {kind}: {' '.join(listed)}")


def with_random_weights(model):
    """The CNNs come with every weight the same, under which most mistakes would not show."""
    rng, graph = np.random.default_rng(0), model.graph
    shapes = {x.name: numpy_helper.to_array(x) for x in graph.initializer}
    variances = {x.input[4] for x in graph.node if x.op_type == "BatchNormalization"}
    for node in [x for x in graph.node if x.op_type == "ConstantOfShape"]:
        shape, name = shapes[node.input[0]], node.output[0]
        values = rng.standard_normal(shape, np.float32)
        values *= (shape[0] / values.size) ** 0.5 if len(shape) > 1 else 0.5
        values = abs(values) + 0.5 if name in variances else values
        graph.initializer.append(numpy_helper.from_array(values, name))
        graph.node.remove(node)
    model.ir_version = 4
    return model


def compare(name, model, args, compiled=True):
    expected = by_runtime(model, *args)[0]
    program = load(model)
    rewritten = gk.Pipeline(EXAMPLE_PASSES, verify=True).run(program)
    exported = export(rewritten)
    onnx.checker.check_model(exported, full_check=True)
    results = {"exported": by_runtime(exported, *args)[0]}
    if compiled:
        results["compiled"] = gk.compile(rewritten, backend="numpy")(*args)
    errors = {way: abs(x - expected).max() / abs(expected).max() for way, x in results.items()}
    assert max(errors.values()) < 1e-5, (name, errors)
    gone = Counter(op_names(program)) - Counter(op_names(rewritten))
    listed = ", ".join(f"{error:.1e} {way}" for way, error in errors.items())
    print(
        f"{name}: {len(op_names(program))} nodes to {len(op_names(rewritten))}; "
        f"relative error {listed}; gone: {dict(gone)}"
    )


def cnns():
    for path in sorted(Path(onnx.__file__).parent.glob("backend/test/data/light/*.onnx")):
        model = onnx.load(path)
        # Equal weights give equal scores of 1e9 or more, whose softmax turns on BLAS's last bit.
        compare(path.stem, model, arguments(model), compiled=False)
        compare("  with random weights", with_random_weights(model), arguments(model))
    compare("MiniLM", minilm(), tokens())


def speed():
    path, args = minilm(), tokens()
    session, reference = onnxruntime.InferenceSession(path), ReferenceEvaluator(path)
    feeds = dict(zip(reference.input_names, args))
    runs = {"ONNX Runtime": lambda: session.run(None, feeds)[0]}
    for sizes, dims in ("fixed", SIZES), ("dynamic", None):
        program = load(path, dims=dims)
        for backend in "c", "numpy":
            kernel = gk.compile(program, backend=backend)
            runs[f"{backend}, {sizes} sizes"] = lambda kernel=kernel: kernel(*args)
    expected = runs["ONNX Runtime"]()
    runs["the reference"] = lambda: reference.run(None, feeds)[0]
    best = dict.fromkeys(runs, np.inf)
    for _ in range(3):
        for name, run in runs.items():
            time.sleep(0.3)  # The threads of the one before spin for a while.
            for _ in range(1 if name == "the reference" else 4):
                start = time.perf_counter()
                result = run()
                best[name] = min(best[name], time.perf_counter() - start)
            np.testing.assert_allclose(result, expected, atol=1e-4)
    print("MiniLM on 8 × 128 tokens (targets: C 0.6× ONNX Runtime, NumPy 4× the reference)")
    for name, seconds in best.items():
        ratios = (f"{best[x] / seconds:5.2f}× {x}" for x in ("ONNX Runtime", "the reference"))
        print(f"  {name:22} {seconds * 1000:6.0f} ms  {'  '.join(ratios)}")


LOADING = """
import sys, time
import graphkit as gk, graphkit.onnx

def peak():  # Linux hands ru_maxrss down from the parent process, but not this.
    return 1024 * int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])

before, start = peak(), time.perf_counter()
gk.Pipeline(getattr(gk.onnx, name)() for name in sys.argv[2:]).run(gk.onnx.load(sys.argv[1]))
print(time.perf_counter() - start, before, peak())
"""


def loading():
    """In a new process, so that the peak of its memory is from this alone."""
    path = Path(minilm())
    command = [sys.executable, "-c", LOADING, path, *(x.name for x in EXAMPLE_PASSES)]
    runs = [[*map(float, subprocess.check_output(command).split())] for _ in range(3)]
    (seconds, before, after), size = min(runs), path.stat().st_size
    print(
        f"loading MiniLM and the example passes: {seconds:.2f} s (target 2); the process peaks at "
        f"{after / size:.2f}× the file (target 3), of which imports are {before / size:.2f}×"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (nodes, cnns, speed, loading)}
    for name in sys.argv[1:] or parts:
        parts[name]()
