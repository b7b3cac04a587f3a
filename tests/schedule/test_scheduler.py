"""One pass chooses among strategies, a user's too, and the native passes are in plain sight."""

import pickle
import threading

import numpy as np
import pytest
from native.helpers import dynamic, regions
from oracle import assert_same, count, floats

import graphkit as gk
from graphkit import ops
from graphkit.backends import NumPyBackend, Options
from graphkit.backends.c import CBackend
from graphkit.transformers import Fuse, Simplify, Vectorize, loops
from graphkit.transformers.schedule import NUMPY, Candidate, Schedule, Strategy, Version


def doubled(a, b):
    for i in range(len(a)):
        b[i] = 2 * a[i]


def smoothed(a, b):
    for i in range(1, len(a)):
        b[i] = 0.5 * b[i - 1] + a[i] * a[i]


def product(a, b):
    out = np.zeros((len(a), b.shape[1]))
    for i in range(len(a)):
        for j in range(b.shape[1]):
            for k in range(len(b)):
                out[i, j] += a[i, k] * b[k, j]
    return out


class Offloaded(gk.Op):
    body: gk.Block = gk.block(repeats=False)
    sealed = True

    def infer(self):
        return gk.TupleType(tuple(x.type for x in self.body.results))

    def evaluate(self, body):
        RUNS.append(1)
        return body()


RUNS = []


class Offload(Strategy):
    """Any loop, in a share of the time that it takes as written, after a fixed start."""

    def __init__(self, share, start=0, refuses=None):
        self.share, self.start, self.refuses = share, start, refuses

    def propose(self, site):
        if self.refuses == "at once":
            raise gk.Refusal("the device is off")

        def emit():
            gk.as_sym(12345) + 1
            if self.refuses == "late":
                raise gk.Refusal("the device is full")
            region, given = site.extract()
            values = [site.transformer[x] for x in given]
            body = lambda: gk.inline(region, *values)
            fast = gk.trace_block(lambda: gk.unpack(gk.emit(Offloaded(gk.trace_block(body)))))
            return Version(fast, remarks=[("offloaded", site.statements[0])])

        return Candidate(site.time(NUMPY) * self.share + self.start, emit)


def said(kernel):
    return [remark.message for remark in kernel.report.remarks]


def compiled(function, size, *strategies, backend=NumPyBackend):
    program = gk.stage(function, gk.f64[size], gk.f64[size])
    return gk.compile(program, backend=backend(strategies=strategies))


@pytest.mark.parametrize("backend", [NumPyBackend, CBackend])
def test_a_users_strategy_wins_where_it_is_the_fastest(backend):
    kernel = compiled(smoothed, 5000, Offload(0), backend=backend)
    assert count(kernel.program, Offloaded) == 1 and "offloaded" in said(kernel)
    assert_same(smoothed, kernel, floats(5000), floats(5000))


def test_it_loses_to_a_faster_one_and_a_remark_says_so():
    kernel = compiled(doubled, 5000, Offload(0.5))
    assert count(kernel.program, Offloaded) == count(kernel.program, ops.For) == 0
    assert said(kernel)[:2] == ["i is not for Offload: that would be no faster", "i is vectorized"]


@pytest.mark.parametrize(("when", "reason"), [("at once", "off"), ("late", "full")])
def test_a_refusal_falls_through_to_the_next_candidate(when, reason):
    kernel = compiled(doubled, 5000, Offload(0, refuses=when))
    assert said(kernel)[:2] == [f"i is not for Offload: the device is {reason}", "i is vectorized"]
    assert "12345" not in str(Schedule([Offload(0, refuses=when)]).run(kernel.report.original))
    assert_same(doubled, kernel, floats(5000), floats(5000))


def test_dynamic_sizes_are_compared_when_the_kernel_runs():
    kernel = compiled(smoothed, None, Offload(0.01, start=1e6))
    assert count(kernel.program, ops.Versioned) == 1
    for size, runs in (0, 0), (100, 0), (20_000, 1), (100, 0):
        RUNS.clear()
        assert_same(smoothed, kernel, floats(size), floats(size))
        assert len(RUNS) == runs


def test_a_versioned_op_goes_through_text():
    program = Simplify().run(Vectorize().run(gk.stage(doubled, gk.f64[None], gk.f64[None])))
    assert count(program, ops.Versioned) == 1
    assert gk.parse(str(program)) == program


def test_what_is_not_a_strategy_is_refused():
    with pytest.raises(TypeError, match="instance of a strategy"):
        Schedule([Offload])


def test_a_matrix_product_is_left_to_blas_and_a_small_one_is_not():
    large, small = (floats(150, 150), floats(150, 150)), (floats(3, 3), floats(3, 3))
    assert not regions(gk.jit(product, backend="c").kernel(*large))
    assert regions(gk.jit(product, backend="c").kernel(*small))
    general = dynamic(product, *large, backend="c")
    for args in large, small:
        assert_same(product, general, *args, rtol=1e-9, atol=1e-9)


class Counting(gk.Traversal):
    def __init__(self):
        self.seen = []

    def visit(self, sym, op):
        self.seen.append(type(op).__name__)


class AddsByMistake(gk.Transformer):
    def transform(self, sym, op):
        if isinstance(op, ops.Mul) and op.a is op.b:
            return op.a + op.b


def native_pipeline():
    return CBackend().pipeline(Options())


def test_a_pass_can_be_inserted_among_the_native_passes():
    before, after = Counting(), Counting()
    pipeline = native_pipeline().insert(before, before=loops.RemoveIndexChecks)
    pipeline = pipeline.insert(after, after="RemoveIndexChecks")
    jitted = gk.jit(smoothed, backend="c", pipeline=pipeline)
    assert_same(smoothed, jitted, floats(50), floats(50))
    assert "Position" in before.seen and "Position" not in after.seen and "Get" in after.seen


def test_inserting_leaves_the_first_pipeline_as_it_was():
    pipeline, counting = native_pipeline(), Counting()
    pipeline.insert(counting, after=loops.MarkParallel)
    pipeline.run(gk.stage(smoothed, gk.f64[50], gk.f64[50]))
    assert counting.seen == []


def test_check_names_the_native_pass_that_is_wrong():
    pipeline = native_pipeline().insert(AddsByMistake(), after=loops.FuseLoops)
    with pytest.raises(gk.MiscompileError) as caught:
        pipeline.check(gk.stage(smoothed, gk.f64[50], gk.f64[50]), floats(50), floats(50))
    assert caught.value.pass_name == "AddsByMistake"


def test_a_report_shows_the_native_passes():
    report = gk.jit(smoothed, backend="c").kernel(floats(50), floats(50)).report
    assert "RemoveIndexChecks" in str(report.showing(full=True))


@pytest.mark.parametrize("anchor", [Vectorize, "Vectorize", "Outline", Fuse, Schedule])
def test_the_released_passes_are_still_anchors(anchor):
    counting = Counting()
    pipeline = native_pipeline().insert(counting, before=anchor)
    pipeline.run(gk.stage(smoothed, gk.f64[50], gk.f64[50]))
    assert ("Native" in counting.seen) == (anchor is Fuse) and "For" in counting.seen


def test_a_pipeline_that_has_run_can_be_pickled():
    pipeline, program = native_pipeline(), gk.stage(smoothed, gk.f64[50], gk.f64[50])
    expected = pipeline.run(program)
    assert pickle.loads(pickle.dumps(pipeline)).run(program) == expected


def test_one_compilation_does_not_wait_for_another():
    entered, released = threading.Event(), threading.Event()

    class Waits(gk.Pass):
        def process(self, program):
            entered.set()
            outcome.append(released.wait(60))
            return program

    outcome = []
    slow = threading.Thread(target=gk.jit(doubled, passes=[Waits()]), args=(floats(9), floats(9)))
    slow.start()
    entered.wait(60)
    assert_same(smoothed, gk.jit(smoothed), floats(9), floats(9))
    released.set()
    slow.join()
    assert outcome == [True]
