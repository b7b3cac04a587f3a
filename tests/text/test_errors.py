"""Text that is wrong, hostile or too large is refused, quickly and with its position."""

import pickle
import random
import re
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest

import graphkit as gk
from graphkit import ops
from graphkit.text.tokens import MAX_SIZE

SAVED = Path(__file__).with_name("version1.gk")


def program(*statements):
    return "\n".join(["program p(%x: f64, %a: f64[3], %b: pybool) {", *statements, "}"])


def refusal(text):
    with pytest.raises(gk.ParseError) as caught:
        gk.parse(text)
    return caught.value


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("%y ^Add(%x, %x)", "expected '='"),
        ("%y = ^Ad(%x, %x)", "did you mean Add"),
        ("%y = ^Binary(%x, %x)", "not a family"),
        ("%y = Add(%x ^%x)", r"expected ',' or '\)'"),
        ("%y = Add(%x, ^1.0)", "expected a symbol"),
        ("%y = Add(%x, ^%y)", "not defined above"),
        ("%y = Add(%x^)", "the field 'b' of Add"),
        ("%y = Add(%x, %x, ^%x)", r"expected '\)' for Add"),
        ("%y = Sum(%a, (0,), ^keep=True)", "keepdims= or dtype="),
        ("%y = Add(%x, %x) : ^f32", "expected f64, the type that Add gives"),
        ("%y = Add(%x, %x) : ^f65", "did you mean f64"),
        ("%y = Neg(%a) : f64[^-3]", "a size from 0"),
        ("%y = Neg(%a) : ^index[3]", "a NumPy dtype"),
        ("^%x = Neg(%x)", "defined already"),
        ("%y = ^Load(%a, (3,))", "out of bounds"),
        ("%y = ^Load(%a, [0])", "indices must be tuple"),
        ("%y = ^Dim(%a, 0.0)", "axis must be int"),
        ("%y = Dim(%a, ^%x)", "expected a static value"),
        ("%y = Const(i8(^128))", "fits i8"),
        ("%y = Const(^1.2.3)", "expected a value"),
        ("%y = Const(^١)", "expected a value"),
        ("%y = ArrayConst(array(^i8[2], [1]))", "expected 2 elements"),
        ("%y = ArrayConst(array(^i8[?], [1]))", "static sizes"),
        ("%y = ArrayConst(array(i8[1, 1], [1], (^0, 0)))", "each of the 2 axes"),
        ('%y = Check(%b, ^"open)', "closing"),
        ('%y = Check(%b, ^"\\q")', "escape"),
        ("%y = Check(%b, ^'single')", "expected a value"),
        ("%y = Print(({1: 2, ^1: 3},))", "a key"),
        ('%y = Print((^object("<Foo>"),))', "no text form"),
        ("%y = If(%b) ^otherwise() {}", "the block 'then'"),
        ("%y = If(%b) then() { %z = Neg(%x) } otherwise() { yield ^%z }", "its block has ended"),
        ("%y = ^If(%b) then() { yield %x } otherwise() { yield %a }", "several types"),
        ("\t%é = Neg(%x) ^yield %é", "a statement, 'return' or '}'"),
    ],
)
def test_an_error_says_where_and_what_was_expected(statement, message):
    error = refusal(program("# a comment", "", statement.replace("^", "")))
    assert (error.line, error.column) == (4, statement.index("^") + 1)
    assert re.search(message, error.message)
    assert str(error).startswith(f"line 4, column {error.column}: ")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1, column 1: expected 'program', found the end"),
        ("program p() {\n\n", "line 1, column 14: expected a statement"),
        ("program p() {} }", "expected the end"),
        ("graphkit 2\nprogram p() {}", "upgrade graphkit"),
        ("program p(%x: f64 = 1) {}", "a value of type f64"),
        ("program p(%x: f64) overlaps [%x] {}", "pairs of inputs"),
        ("program p(%x: f64) returns (..., ...) { return %x }", "each of 1 results"),
        ("program p(%x: f64) returns %x { return %x }", "a static value"),
    ],
)
def test_errors_around_the_body(text, message):
    assert message in str(refusal(text))


def test_an_error_is_short_safe_to_print_and_travels():
    error = refusal(program("%y = Const(" + " " * 5000 + "\x1b[2J" + "9" * 5000))
    assert len(str(error)) < 400
    assert "\x1b" not in str(error)
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


def doubling(pattern):
    steps = (f"%t{k + 1} = MakeTuple({pattern.format(f'%t{k}')})" for k in range(100))
    return ["%t0 = MakeTuple(())", *steps]


LIMITS = {
    "nested more than the limit of 32": ["%y = Print(" + "(" * 100_000],
    "nested more than the limit of 32 ": ["%y = Neg(%x) : " + "(" * 100_000],
    "nested more than the limit of 64": ["%y = If(%b) then() {" * 10_000],
    "limit of 100000 parts": doubling("({0}, {0})"),
    "or 32 levels": doubling("({0},)"),
    "in hexadecimal": [f"%y = Const({'9' * 100_000})"],
    "limit of 65536 bits": [f"%y = Const(0x{'f' * 100_000})"],
    "at most 64 dimensions": [f"%y = Undefined(f64[{'1,' * 65}])"],
    "limit of 4096": ["%y = Print(({" + "".join(f"{k}: 0," for k in range(5000)) + "},))"],
    "expected 1000000000000 elements": ["%y = ArrayConst(array(f64[1000000, 1000000], []))"],
    "closing": ['%y = Check(%b, "' + '\\"' * 100_000],
    "a dtype such as": ['%y = Sum(%a, (0,), dtype=dtype("U999999999"))'],
}


@pytest.mark.parametrize("message", LIMITS)
def test_limits(message):
    assert message in refusal(program(*LIMITS[message])).message


def test_the_limit_on_size():
    assert "64 MiB" in refusal(" " * (MAX_SIZE + 1)).message


def test_the_deepest_nesting_that_can_be_built_can_be_read():
    def nest(flag, depth=64):
        if depth:
            ops.cond(flag, lambda: nest(flag, depth - 1))

    deep = gk.trace(nest, True)
    assert gk.parse(str(deep)) == deep


@pytest.mark.parametrize(
    "statement",
    [
        "%y = Arange((0.0, 1e15, 1.0), dtype(f64))",
        "%y = Zeros((1000000, 1000000, 1000), dtype(f64))",
        "%n = Const(1) %y = Round(%n, -1000000000000)",
        "%n = Const(1000000000000) %y = Pow(%n, %n)",
        '%n = Const(1000000000000) %y = MathCall("factorial", (%n,))',
    ],
)
def test_verifying_does_not_do_the_work(statement):
    assert "y" in gk.parse(program(statement))


@pytest.mark.parametrize(
    "statement",
    [
        '%y = Call("load", ("x.npy",), {}, f64)',
        '%y = Call("save", ("x.npy", %a), {}, tuple())',
        '%y = Call("sum.__class__", (), {}, f64)',
        '%y = Call("cumsum", (%a,), {"out": %a}, f64[3])',
        '%y = CallInPlace("ndarray.tofile", %a, ("x",), {})',
        '%y = MathCall("__loader__", ())',
        "%y = ApplyUfunc(@numpy.negative, (%a, %a))",
        "%y = Raise(@print)",
        "%y = Raise(@float)",
        "%y = Print((@eval,))",
        "%y = Print((@os.system,))",
        "%y = Print((@numpy.load,))",
        "%y = Print((@subprocess.Popen(),))",
        "%y = Print((@ValueError.__class__,))",
        '%y = Print((generator({"bit_generator": "seed"}),))',
        '%y = Print((generator({"bit_generator": "MT19937", "state": {"pos": 625}}),))',
    ],
)
def test_only_listed_functions_can_be_named(statement):
    assert refusal(program(statement)).line == 2


def test_nothing_that_a_text_names_is_called(monkeypatch):
    calls = []
    module = types.ModuleType("plugin")
    module.__getattr__ = calls.append
    module.wrapped = np.frompyfunc(calls.append, 1, 1)
    module.Failure = type("Failure", (Exception,), {"__init__": lambda *args: calls.append(args)})
    monkeypatch.setitem(sys.modules, "plugin", module)
    refusal(program("%y = Raise(@plugin.Lazy)"))
    refusal(program("%y = ApplyUfunc(@plugin.wrapped, (%a,))"))
    gk.parse(program("%y = Raise(@plugin.Failure)"))
    assert calls == []


def test_nothing_is_imported():
    script = f"""
import sys, numpy.random, graphkit as gk
gk.parse("program p() {{}}")
before = set(sys.modules)
gk.load({str(SAVED)!r})
gk.parse('program p(%a: f64[2]) {{ %y = Call("fft.fft", (%a,), {{}}, c128[?]) }}')
for statement in "Raise(@wave.Error)", "wave.Op()", "Undefined(wave.T())", "Raise(@numpy.ma.Error)":
    try:
        gk.parse("program p() {{ %y = " + statement + " }}")
    except gk.ParseError:
        continue
    print("accepted", statement)
print(sorted(set(sys.modules) - before))
"""
    root = Path(gk.__file__).parent.parent
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=root)
    assert (done.stdout, done.stderr) == ("[]\n", "")


def test_an_opaque_call_prints_but_is_not_read():
    text = str(gk.trace(gk.opaque(np.sum, gk.f64), gk.f64[3]))
    assert "Opaque(@numpy.sum" in text
    assert "not allowed to name" in refusal(text).message


def mutant(rng, text):
    """One to three edits: to tokens, which mostly stay well formed, to lines or to characters."""
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        parts = re.findall(rng.choice([r"%?\w+|\W", r"%?\w+|\W", r".*\n?", r"(?s)."]), text)
        at, other = rng.randrange(len(parts)), rng.choice(parts)
        alike = [part for part in parts if part[:1].isupper() == parts[at][:1].isupper()]
        alike = [part for part in alike if part[:1] == "%"] if parts[at][:1] == "%" else alike
        odd = ["-1", "None", "...", "()", "1e999", "9" * 30, '"', "\0", "é", "?", "[", "@", "True"]
        choices = ["", other, parts[at] * 2, rng.choice(odd), *rng.choices(alike, k=3)]
        parts[at] = rng.choice(choices)
        text = "".join(parts)
    return text


def fuzz(seed, count):
    """How many of some mutants of the saved program were accepted."""
    rng, original, accepted = random.Random(seed), SAVED.read_text("utf-8"), 0
    for _ in range(count):
        text = mutant(rng, original)
        try:
            parsed = gk.parse(text)
        except gk.ParseError as error:
            assert 1 <= error.line <= text.count("\n") + 1
            assert error.message
            continue
        gk.verify(parsed)
        assert gk.parse(str(parsed)) == parsed
        accepted += 1
    return accepted


def test_a_mutated_program_is_refused_or_is_valid():
    assert 10 < fuzz(0, 400) < 300
