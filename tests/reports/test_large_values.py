"""Errors and reports stay short for large values, and saved text stays whole."""

import numpy as np
import pytest

import graphkit as gk
from graphkit import ops

TABLE = np.random.default_rng(0).random((100, 100))
LARGE = {
    "matrix": TABLE,
    "below NumPy's threshold": TABLE[:10].ravel(),
    "many axes": np.ones((2,) * 14),
    "list": TABLE.tolist(),
    "tuple": tuple(range(10_000)),
    "dict": {"rows": list(TABLE)},
}


@pytest.fixture(autouse=True)
def numpy_prints_everything():
    with np.printoptions(threshold=10**9):
        yield


@pytest.fixture(params=LARGE.values(), ids=LARGE)
def large(request):
    return request.param


class Blob(gk.Type):
    pass


class Holds(gk.Op):
    x: gk.Operand = gk.operand()
    held: object
    result = gk.f64

    def evaluate(self, x):
        return np.float64(x)


class Gives(Holds):
    def evaluate(self, x):
        return self.held


class Axis(gk.Op):
    axis: int
    result = gk.unit


class Wrong(gk.Transformer):
    def transform(self, sym, op):
        return op.a - op.b if isinstance(op, ops.Add) else None


def message(kind, function, *args):
    with pytest.raises(kind) as caught:
        function(*args)
    return str(caught.value)


def test_a_miscompile_elides_constants_parameters_and_arguments(large):
    program = gk.trace(lambda x, y: gk.emit(Holds((x @ TABLE).sum(), large)) + 1, TABLE, Blob())
    argument = [large]
    with pytest.raises(gk.MiscompileError) as caught:
        gk.Pipeline([Wrong()]).check(program, TABLE, argument, reduce=False)
    assert len(str(caught.value)) < 8000
    assert caught.value.program == program and len(str(program)) > 100_000


def test_a_value_of_the_wrong_type_is_elided(large):
    program = gk.trace(lambda x: gk.emit(Gives(x, large)), 1.0)
    assert len(message(gk.VerificationError, gk.interpret, program, 1.0)) < 2500
    for op in Axis(large), ops.Const(large):
        assert len(message(gk.VerificationError, gk.trace, lambda op=op: gk.emit(op))) < 1200
        assert len(repr(op)) < 1200


def test_a_report_elides_diffs_results_and_facts():
    class Finds(gk.Traversal):
        def postprocess(self, program):
            return {"table": TABLE, "rows": [TABLE[:10].ravel()]}

    class Facts(gk.Dataflow):
        bottom = ()

        def join(self, a, b):
            return a or b

        def transfer(self, sym, op, facts):
            return tuple(range(10_000))

    program = gk.trace(lambda x: gk.emit(Holds(x, TABLE.tolist())) + TABLE, 1.0)
    report = gk.Pipeline([Finds(), Facts(), Wrong()]).report(program).showing(diff=True)
    assert len(str(report)) < 15_000


def test_saved_text_stays_whole(tmp_path):
    program = gk.trace(lambda x: gk.emit(Holds(x, TABLE.tolist())) + TABLE, 1.0)
    gk.save(program, tmp_path / "large.gk")
    assert gk.load(tmp_path / "large.gk") == program
