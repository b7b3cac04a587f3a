import dataclasses
import pickle

import numpy as np
import pytest

import graphkit as gk
from graphkit import ops
from graphkit.transformers import DeadCode, Simplify

V = gk.f64[4]
X = np.arange(4.0)


def nested(x, n):
    scaled = x * 2.0
    total = 0.0
    for i in range(n):
        if scaled[i] > 1.0:
            total += scaled[i]
    last = total - 1.0
    return last


def staged():
    return gk.stage(nested, V, gk.index)


def first(program, kind):
    return next(sym for sym, op in program.walk() if isinstance(op, kind))


def test_a_traversal_knows_what_encloses_it_and_can_skip():
    events = []

    class Events(gk.Traversal):
        def visit(self, sym, op):
            if op.blocks or isinstance(op, ops.Add | ops.Sub):
                events.append((type(op).__name__, len(self.enclosing)))
            return gk.SKIP if isinstance(op, self.skipped) else None

        def leave(self, sym, op):
            events.append("leave")

    Events.skipped = ()
    Events().run(staged())
    assert events == [("For", 0), ("If", 1), ("Add", 2), "leave", "leave", ("Sub", 0)]
    events.clear()
    Events.skipped = ops.If
    Events().run(staged())
    assert events == [("For", 0), ("If", 1), "leave", ("Sub", 0)]


def test_a_reverse_traversal_sees_every_user_first():
    seen = set()

    class Users(gk.ReverseTraversal):
        def visit(self, sym, op):
            assert seen.isdisjoint(op.inputs)
            seen.add(sym)

    program = staged()
    Users().run(program)
    assert seen == {sym for sym, _ in program.walk()}


def test_a_transformer_that_does_nothing_keeps_structure_ids_and_names():
    before = staged()
    after = gk.Transformer().run(before)
    assert after == before
    assert after["last"] is not before["last"]
    described = lambda p: [(x.id, x.name, x.location) for x in p.body.defined()]
    assert described(after) == described(before)


@dataclasses.dataclass
class Unit(gk.Metadata):
    name: str
    survives = True


@dataclasses.dataclass
class Cycle(gk.Metadata):
    number: int


class AddTwice(gk.Transformer):
    def transform(self, sym, op):
        return op.a + op.a if isinstance(op, ops.Mul) else None


@pytest.mark.parametrize(
    "rewrite",
    [gk.Transformer(), AddTwice(), gk.Rewriter([gk.rule(lambda x: x * 2, lambda x: x + x)])],
)
def test_only_surviving_metadata_passes_to_mirrors_and_replacements(rewrite):
    before = staged()
    for sym in before["scaled"], before["x"]:
        sym.set(Unit("m"))
        sym.set(Cycle(3))
    after = rewrite.run(before)
    for name in "scaled", "x":
        assert (after[name].get(Unit), after[name].get(Cycle)) == (Unit("m"), None)
    after["scaled"].set(Unit("km"))
    assert (before["scaled"].get(Unit), before["scaled"].get(Cycle)) == (Unit("m"), Cycle(3))


def test_an_analysis_is_computed_once_for_a_program():
    runs = []

    class Count(gk.Traversal):
        def postprocess(self, program):
            runs.append(program)
            return len(program.body)

    class Asks(gk.Traversal):
        def postprocess(self, program):
            assert self.analysis(Count) == len(program.body)

    gk.Pipeline([Asks(), Asks(), gk.Transformer(), Asks()]).run(staged())
    assert len(runs) == 2


def test_inputs_and_results_can_be_added_from_inside_a_loop():
    class Weigh(gk.Transformer):
        def transform(self, sym, op):
            if isinstance(op, ops.Add):
                return op.a + op.b * self.add_input(gk.f64, "weight")
            if isinstance(op, ops.Sub):
                self.add_result(op.a)
            return None

    after = Weigh().run(staged())
    gk.verify(after)
    assert gk.interpret(after, X, 4, weight=np.float64(10)) == (119.0, 120.0)


def test_statements_go_before_after_and_at_the_end_of_a_block(capsys):
    class Trace(gk.Transformer):
        def transform(self, sym, op):
            if isinstance(op, ops.Add):
                gk.emit(ops.Print(("before", op.a)))
                gk.emit(ops.Print(("after", new := self.mirror(sym, op))))
                return new
            return None

        def transform_block(self, block, inputs):
            results = self.inline(block, *inputs)
            if len(self.enclosing) == 1:
                gk.emit(ops.Print(("end", inputs[0])))
            return results

    gk.interpret(Trace().run(staged()), X, 2)
    assert capsys.readouterr().out == "end 0\nbefore 0.0\nafter 2.0\nend 1\n"


def test_before_blocks_replaces_an_op_without_visiting_them():
    class FirstIteration(gk.Transformer):
        def before_blocks(self, sym, op):
            return self.inline(op.body, op.start, *op.inits) if isinstance(op, ops.For) else None

    after = FirstIteration().run(staged())
    assert gk.interpret(after, X + 1, 4) == 1.0


def test_origin_maps_new_symbols_to_old_ones():
    before, rewrite = staged(), AddTwice()
    after = rewrite.run(before)
    assert rewrite.origin(after["scaled"]) is before["scaled"]
    assert rewrite.origin(after["i"]) is before["i"]


def test_captured_symbols_and_extraction():
    program = staged()
    loop = first(program, ops.For)
    assert loop.op.body.captured == (program["scaled"],)
    symbols = program.body.symbols
    part, inputs = gk.extract(symbols[symbols.index(program["scaled"]) + 1 :], program.results)
    gk.verify(part)
    values = {"scaled": X * 2, "n": 4}
    assert gk.interpret(part, *(values[sym.name] for sym in inputs)) == 11.0


def test_a_change_of_type_needs_retypes_which_casts_at_joins():
    class Narrow(gk.Transformer):
        def transform(self, sym, op):
            return ops.cast(op.a + op.b, gk.f32) if isinstance(op, ops.Add) else None

    with pytest.raises(gk.PassError, match="retypes"):
        Narrow().run(staged())
    Narrow.retypes = True
    after = Narrow().run(staged())
    gk.verify(after)
    assert gk.interpret(after, X, 4) == 11.0


def test_using_a_deleted_or_an_old_symbol_is_an_error():
    class Deletes(gk.Transformer):
        def transform(self, sym, op):
            return gk.DELETE if sym.name == "scaled" else None

    class UsesOld(gk.Transformer):
        def transform(self, sym, op):
            return -sym.op.a if sym.name == "scaled" else None

    with pytest.raises(gk.PassError, match="%scaled is used, but it was deleted"):
        Deletes().run(staged())
    with pytest.raises(gk.VerificationError, match=r"self\[sym\]"):
        UsesOld().run(staged())


@pytest.mark.parametrize("base", [gk.Traversal, gk.Transformer])
def test_an_exception_shows_the_pass_the_statement_and_its_source(base):
    class Fragile(base):
        def visit(self, sym, op):
            if sym.name == "last":
                raise KeyError("missing")

        transform = visit

    with pytest.raises(gk.PassError) as caught:
        gk.Pipeline([gk.Pipeline([Fragile()])]).run(staged())
    for part in "KeyError", "in pass Fragile", "> ", "%last = Sub", "last = total - 1.0":
        assert part in str(caught.value)
    assert isinstance(caught.value.__cause__, KeyError)


def test_remarks_reach_the_report_with_their_location():
    class Notes(gk.Traversal):
        def visit(self, sym, op):
            if isinstance(op, ops.For):
                self.remark("a loop")

    (remark,) = gk.Pipeline([Notes()]).report(staged()).remarks
    assert (remark.pass_name, remark.message) == ("Notes", "a loop")
    assert remark.location.text == "for i in range(n):"


def test_pipelines_nest_and_repeat_to_a_fixpoint():
    class Halve(gk.Transformer):
        def transform(self, sym, op):
            return op.value // 2 if isinstance(op, ops.Const) and op.value > 1 else None

    pipeline = gk.Pipeline([gk.Pipeline([Halve()], repeat=True), DeadCode()], verify=True)
    assert gk.interpret(pipeline.run(gk.trace(lambda n: n + 64, gk.index)), 1) == 2


def test_a_users_pass_runs_first_in_jit_or_anywhere_in_the_standard_pipeline():
    seen = []

    class Peek(gk.Traversal):
        def postprocess(self, program):
            seen.append(sum(isinstance(op, ops.Mul) for _, op in program.walk()))

    def function(x):
        return x * 1.0 + 2.0

    assert gk.jit(function, passes=[Peek()])(X)[1] == 3.0
    pipeline = gk.standard_pipeline().insert(Peek(), after=Simplify)
    assert gk.jit(function, pipeline=pipeline)(X)[1] == 3.0
    assert seen == [1, 0]


def test_a_pass_that_has_run_still_pickles():
    for item in AddTwice(), DeadCode(), Simplify():
        after = item.run(staged())
        assert pickle.loads(pickle.dumps(item)).run(staged()) == after
