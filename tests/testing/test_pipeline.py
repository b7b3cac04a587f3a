"""Pipelines: nesting, repeating, verifying, inserting, and checking."""

import pickle

import numpy as np
import pytest

import graphkit as gk
from graphkit import Sym, ops
from graphkit.transformers import CommonSubexpressions, DeadCode, Simplify

X = np.array([1.0, -2.0, 4.0])


class PeelNegations(gk.Transformer):
    """Removes only the last pair, so that it takes several rounds."""

    def transform(self, sym, op):
        match op:
            case ops.Neg(Sym(ops.Neg(x))) if sym is self.program.results[0]:
                self.hits["peeled"] += 1
                self.remark("peeled")
                return x


class Count(gk.Traversal):
    def postprocess(self, program):
        return len(program.body)


class Grow(gk.Transformer):
    def transform_block(self, block, inputs):
        return [-x for x in self.inline(block, *inputs)]


class DropDefinition(gk.Pass):
    """Leaves the uses of each `Abs` without their definition."""

    def process(self, program):
        body = program.body
        kept = tuple(sym for sym, op in body if not isinstance(op, ops.Abs))
        return gk.Program(gk.Block(body.inputs, kept, body.results, body.scope))


class Crash(gk.Transformer):
    def transform(self, sym, op):
        return 1 / 0 if isinstance(op, ops.Abs) else None


def negate_seven_times(x):
    for _ in range(7):
        x = -x
    return x


NEGATIONS = gk.trace(negate_seven_times, gk.f64)
WITH_ABS = gk.trace(lambda x: np.sin(abs(x * 2.0) + 1.0) * x, X)


def names(pipeline):
    return [step.name for step in pipeline.steps(NEGATIONS)]


def test_nested_pipelines_give_one_step_for_each_pass():
    pipeline = gk.Pipeline([Count(), gk.Pipeline([PeelNegations(), DeadCode()]), Count()])
    report = pipeline.report(NEGATIONS)
    assert names(pipeline) == ["Count", "PeelNegations", "DeadCode", "Count"]
    assert [step.result for step in report.steps] == [7, None, None, 5]
    assert pipeline.run(NEGATIONS) == report.program
    assert gk.Pipeline([]).run(NEGATIONS) is NEGATIONS


def test_repeat_runs_to_a_fixpoint_and_gathers_remarks_and_hits():
    pipeline = gk.Pipeline([gk.Pipeline([PeelNegations(), DeadCode()], repeat=True)])
    assert pipeline.run(NEGATIONS) == gk.trace(lambda x: -x, gk.f64)
    assert pipeline.hits["peeled"] == len(pipeline.remarks) == 3


def test_a_pipeline_that_never_settles_names_the_restless_pass():
    pipeline = gk.Pipeline([DeadCode(), Grow()], name="tidy", repeat=True, max_rounds=3)
    with pytest.raises(gk.PassError, match=r"tidy did not settle in 3 rounds.*program: Grow$"):
        pipeline.run(NEGATIONS)


def test_verify_reaches_inner_pipelines_and_names_the_pass():
    inner = gk.Pipeline([DropDefinition(), Count()])
    assert len(inner.run(WITH_ABS).body) == len(WITH_ABS.body) - 1
    with pytest.raises(gk.VerificationError, match="after pass DropDefinition"):
        gk.Pipeline([inner], verify=True).run(WITH_ABS)


def test_an_exception_shows_the_pass_the_statement_and_its_neighbours():
    with pytest.raises(gk.PassError) as caught:
        gk.Pipeline([gk.Pipeline([Crash()])]).run(WITH_ABS)
    assert all(word in str(caught.value) for word in ("ZeroDivision", "Crash", "Abs(", "Mul("))
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_insert_makes_a_copy_and_finds_its_place_at_any_depth():
    inner = gk.Pipeline([CommonSubexpressions(), DeadCode()], name="tidy")
    pipeline = gk.Pipeline([inner, DeadCode()], name="outer", verify=True)
    first, dead = "CommonSubexpressions", "DeadCode"
    assert names(pipeline.insert(Count())) == [first, dead, dead, "Count"]
    assert names(pipeline.insert(Count(), before=DeadCode)) == [first, "Count", dead, dead]
    assert names(pipeline.insert(Count(), after="tidy")) == [first, dead, "Count", dead]
    assert names(pipeline) == [first, dead, dead]
    copy = pickle.loads(pickle.dumps(pipeline.insert(Count(), before=first)))
    assert repr(copy) == f"outer[tidy[Count, {first}, {dead}], {dead}]" and copy.verify


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda p: gk.Pipeline([DeadCode]), TypeError, r"write DeadCode\(\)"),
        (lambda p: gk.Pipeline([], max_rounds=0), ValueError, "max_rounds"),
        (lambda p: p.insert(Count), TypeError, r"write Count\(\)"),
        (lambda p: p.insert(Count(), after=Grow), gk.PassError, r"no pass Grow in .*DeadCode"),
        (lambda p: p.insert(Count(), before="a", after="b"), TypeError, "not both"),
        (lambda p: p.run(negate_seven_times), TypeError, "gk.stage"),
        (lambda p: p.check(NEGATIONS), TypeError, "takes 1 arguments"),
    ],
)
def test_misuse_is_explained(mistake, error, words):
    with pytest.raises(error, match=words):
        mistake(gk.Pipeline([DeadCode()]))


def miscompile(passes, program, *args, **options):
    with pytest.raises(gk.MiscompileError) as caught:
        gk.Pipeline(passes).check(program, *args, **options)
    return caught.value


def test_check_returns_the_program_and_leaves_the_arguments_alone():
    def bump(x):
        x += x * 1.0

    x, pipeline = X.copy(), gk.Pipeline([Simplify(), Count()])
    assert pipeline.check(gk.trace(bump, x), x) == pipeline.run(gk.trace(bump, x))
    assert x.tolist() == X.tolist()


def test_check_blames_the_first_wrong_pass_and_shows_before_and_after():
    error = miscompile([DeadCode(), gk.Pipeline([Grow()]), Grow()], WITH_ABS, X)
    assert error.pass_name == "Grow" and len(error.program.body) <= 1
    assert all(
        f"\n{title}:\n" in str(error) for title in ("before Grow", "after Grow", "arguments")
    )
    assert pickle.loads(pickle.dumps(error)).program == error.program
    assert miscompile([Grow()], WITH_ABS, X, reduce=False).program is WITH_ABS


@pytest.mark.parametrize(
    ("wrong", "words"), [(Crash, "raised ZeroDivisionError"), (DropDefinition, "made an invalid")]
)
def test_check_reduces_crashes_and_invalid_programs(wrong, words):
    error = miscompile([wrong()], WITH_ABS, X)
    assert words in str(error)
    assert [type(op) for _, op in error.program.walk()] == [ops.Abs]


def test_a_pass_may_change_behaviour_or_inputs_on_purpose():
    class Deliberate(Grow):
        changes_behaviour = True

    class Narrow(gk.Transformer):
        changes_behaviour = retypes = True

        def input_type(self, sym):
            return gk.f32[3]

    assert gk.Pipeline([Narrow(), Simplify()]).check(WITH_ABS, X).inputs[0].type == gk.f32[3]
    assert miscompile([Deliberate(), Grow()], WITH_ABS, X).pass_name == "Grow"
    Narrow.changes_behaviour = False
    assert "changed the program's inputs" in str(miscompile([Narrow()], WITH_ABS, X))


def test_check_stops_a_loop_that_a_pass_made_endless():
    class AddNothing(gk.Transformer):
        def transform(self, sym, op):
            return op.a if isinstance(op, ops.Add) else None

    program = gk.trace(lambda n: ops.while_loop(lambda i: i < n, [0], lambda i: i + 1), 3)
    assert "does not seem to end" in str(miscompile([AddNothing()], program, 3, reduce=False))


def test_an_error_may_go_only_with_an_unused_statement():
    class Clamp(gk.Transformer):
        def transform(self, sym, op):
            return op.array[0] if isinstance(op, ops.Load) else None

    gk.Pipeline([DeadCode()]).check(gk.trace(lambda x, i: (x[i], -x)[1], X, 9), X, 9)
    error = miscompile([Clamp()], gk.trace(lambda x, i: x[i], X, 9), X, 9)
    assert "should have raised IndexError" in str(error)


def test_check_sees_writes_to_global_arrays_without_making_them():
    state = np.zeros(3)

    def remember(x):
        state[:] = x

    class Forget(gk.Transformer):
        def transform(self, sym, op):
            return gk.DELETE if op.has_writes else None

    assert "Forget" in str(miscompile([Forget()], gk.stage(remember, X), X))
    assert not state.any()
