"""Each argument of each modelled function does what it does in NumPy, or fails as it does there."""

import contextlib
import inspect
import itertools
import re

import numpy as np
import pytest
from frontend import numpy_calls as tables
from frontend.oracle import define, rows

import graphkit as gk
from graphkit import ops
from graphkit.ir.implementations import IMPLEMENTATIONS
from graphkit.passes.check.compare import difference, observe

pytestmark = pytest.mark.filterwarnings("ignore")  # Some of the forms are deprecated.

OPTIONS = [{"backend": name, "exact": exact} for name in ("numpy", "c") for exact in (False, True)]
ROWS = rows(tables.FUNCTIONS + tables.UFUNCS + tables.METHODS + tables.WRITERS)


def parts_of(row):
    """The call, the parameters that can follow by position, and all of them."""
    call, parameters = row.split(" |")
    return call, parameters.split("*")[0].split(), parameters.replace("*", "").split()


def callee_of(call):
    return eval(call[: call.index("(")], {"np": np, **tables.arguments()})


def extended(call, *more):
    return f"{call[:-1]}{'' if call.endswith('()') else ', '}{', '.join(more)})"


def function_of(call, out):
    """A function that makes the call, and its arguments."""
    values = tables.arguments() | {"out": out}
    names = [name for name in values if re.search(rf"\b{name}\b(?!=)", call)]
    settle = "result[...] = 1" if call.startswith("np.empty") else "pass"
    source = f"def f({', '.join(names)}):\n  result = {call}\n  {settle}\n  return result"
    return define(source, {"np": np}), [values[name] for name in names]


def outcome(function, args):
    def with_order(*args):
        result = function(*args)
        return result, isinstance(result, np.ndarray) and result.flags.f_contiguous

    return observe(with_order, args)


def outputs(call):
    """Arrays for `out`: one that fits, then a narrower dtype, gaps, and an axis too many."""
    result = observe(*function_of(call, None)).result
    model = np.asarray(result[0] if isinstance(result, tuple) else result)
    fitting, spaced = (np.full(model.shape + more, 9, model.dtype) for more in ((), (2,)))
    return fitting, fitting.astype(np.uint8), spaced[..., 0], np.stack([fitting] * 2)


def calls_of(row):
    """Each call to try, and the value of `out` in it."""
    call, positional, parameters = parts_of(row)
    outs = outputs(call) if "out" in parameters else [None]
    yield call, None
    for name in parameters:
        if name == "out":
            yield from ((extended(call, "out=out"), out) for out in outs)
            yield extended(call, "out=(out,)"), outs[0]
            continue
        for value in tables.VALUES[name]:
            # Without `out`, these two would have little to act on.
            more = ["out=out"] if name in ("where", "casting") and "out" in parameters else []
            yield extended(call, f"{name}={value}", *more), outs[name == "casting" and bool(more)]
            if positional[:1] == [name]:
                yield extended(call, value), None
    values, out = [], None
    for name in positional:
        if name == "out":
            out = outputs(extended(call, *values) if values else call)[0]
        values.append("out" if name == "out" else tables.VALUES[name][0])
        yield extended(call, *values), out


@pytest.mark.parametrize("row", ROWS, ids=lambda row: parts_of(row)[0])
def test_each_argument(row):
    problems = {}
    for (call, out), options in zip(calls_of(row), itertools.cycle(OPTIONS)):
        function, args = function_of(call, out)
        expected, actual = outcome(function, args), outcome(gk.jit(function, **options), args)
        if problem := difference(expected, actual, promotion=False):
            problems[call] = problem
    assert not problems


def test_the_table_has_every_modelled_function_and_method():
    names = (parts_of(row)[0].split("(")[0] for row in ROWS)
    listed = {re.sub(r"^(?!np\.).*\.", "np.ndarray.", name) for name in names}
    functions = {
        f"{key.__module__.replace('numpy', 'np')}.{key.__name__}"
        for key in IMPLEMENTATIONS
        if not isinstance(key, type | np.ufunc) and getattr(key, "__module__", "")[:5] == "numpy"
    }
    ufuncs = {f"np.{key.__name__}" for key in IMPLEMENTATIONS if isinstance(key, np.ufunc)}
    methods = {
        f"np.ndarray.{key}"
        for key in IMPLEMENTATIONS
        if isinstance(key, str) and callable(getattr(np.ndarray, key, None))
    }
    assert functions and ufuncs and methods
    assert not (functions | ufuncs | methods) - listed


def test_the_table_has_every_optional_parameter():
    listed, wanted = {}, {}
    for call, _, parameters in map(parts_of, rows(tables.FUNCTIONS + tables.METHODS)):
        name = call[: call.index("(")]
        listed.setdefault(name, set()).update(parameters)
        with contextlib.suppress(AttributeError, ValueError):  # This NumPy may not have or tell it.
            found = inspect.signature(callee_of(call)).parameters.values()
            wanted[name] = {
                x.name for x in found if x.default is not x.empty and x.kind != x.POSITIONAL_ONLY
            }
    assert wanted["np.sum"]
    assert not {name: missing for name in wanted if (missing := wanted[name] - listed[name])}


@pytest.mark.parametrize(
    "call",
    [
        "np.sum(A, 0, None, out)",
        "np.clip(x, 0, 1, out=out)",
        "np.add(x, 1, out, where=mask[0])",
        "np.dot(A.T, A[:, 0], out=np.empty(3))",
        "np.zeros((2, 3), order='F')",
        "A.max(axis=1, keepdims=True)",
    ],
)
def test_the_usual_forms_have_ops(call):
    function, args = function_of(call, np.zeros(3))
    program = gk.stage(function, *args)
    assert not [op for _, op in program.walk() if isinstance(op, ops.Invocation)]
