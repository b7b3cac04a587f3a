"""Windows with mixed static and dynamic indices, and how Simplify canonicalizes them."""

import itertools
import random

import numpy as np
import pytest

import graphkit as gk
from graphkit import ops
from graphkit.transformers import Lower, Simplify

GRID = np.arange(48.0).reshape(6, 8)


def kinds(program):
    return [type(op).__name__ for _, op in program.walk()]


def simplified(function, *types):
    program = Simplify().run(gk.trace(function, *types))
    gk.verify(program)
    assert gk.parse(str(program)) == program
    return program


def const(value):
    return gk.emit(ops.Const(value))


def positions(shape, offsets, sizes, strides):
    """The definition of a window, or None if it does not fit."""
    axes = [[o + k * s for k in range(n)] for o, n, s in zip(offsets, sizes, strides)]
    inside = all(0 <= at < length for axis, length in zip(axes, shape) for at in axis)
    valid = inside and min(sizes, default=0) >= 0 and 0 not in strides
    return np.ix_(*(np.array(axis, int) for axis in axes)) if valid else None


def random_window(rng, shape):
    for _ in range(rng.choice([1, 50, 50, 50, 50])):
        window = (
            [rng.randint(-1, n) for n in shape],
            [rng.choice([-1, 0, 1, 1, 1, 2, 2, 3, 4]) for _ in shape],
            [rng.choice([-2, -1, 0, 1, 1, 1, 2, 3]) for _ in shape],
        )
        if positions(shape, *window) is not None:
            break
    return window, [a for a, n in enumerate(window[1]) if n == 1 and rng.random() < 0.5]


@pytest.mark.parametrize("seed", range(100))
def test_windows_of_windows_mean_the_same_at_every_stage(seed):
    rng, steps, expected = random.Random(seed), [], GRID
    while expected is not None and len(steps) < 3:
        window, drop = random_window(rng, expected.shape)
        picked = positions(expected.shape, *window)
        emit = rng.choice([ops.subview, ops.subview, ops.extract_slice, ops.insert_slice])
        steps.append((emit, window, drop))
        if picked is None:
            expected = None
        elif emit is ops.insert_slice:
            expected = np.array(expected)
            expected[picked] = -1.0
        else:
            expected = np.array(expected[picked]).squeeze(tuple(drop))

    def function(array, zero):
        def disguised(value):
            return rng.choice([int, int, const, lambda n: zero + n])(value)

        for emit, (offsets, sizes, strides), drop in steps:
            sizes = [n if a in drop else disguised(n) for a, n in enumerate(sizes)]
            window = [*map(disguised, offsets)], sizes, [*map(disguised, strides)]
            if emit is ops.insert_slice:
                kept = [abs(n) for a, n in enumerate(sizes) if a not in drop]
                array = emit(ops.full(kept, -1.0), array, *window)
            else:
                array = emit(array, *window, drop=drop)
        return array

    try:
        program = gk.trace(function, rng.choice([gk.f64[6, 8], gk.f64[None, None]]), gk.index)
    except gk.VerificationError:
        assert expected is None
        return
    canonical = Simplify().run(program)
    lowered = Lower().run(program)
    for stage in program, canonical, lowered, gk.compile(canonical).program:
        gk.verify(stage)
        if expected is None:
            with pytest.raises(gk.ConstraintError):
                gk.interpret(stage, GRID, 0)
            continue
        result = gk.interpret(stage, GRID, 0)
        np.testing.assert_array_equal(result, expected, strict=True)
        is_view = all(emit is ops.subview for emit, _, _ in steps)
        assert np.shares_memory(result, GRID) == (is_view and result.size > 0)


def test_an_int_is_static_whatever_the_other_indices_are():
    def window(a, i):
        return ops.subview(a, (i, i, 0), (1, 3, i), (1, i, 1), drop=0)

    program = gk.trace(window, gk.f32[None, None, None], gk.i32)
    assert program.results[0].type == gk.f32[3, None]


@pytest.mark.parametrize(
    ("window", "drop", "message"),
    [
        (((4, 0), (3, 1), (1, 1)), (), "position 6 is out of bounds"),
        (((1, 0), (3, 1), (-1, 1)), (), "position -1 is out of bounds"),
        (((0, 0), (-1, 1), (1, 1)), (), "negative"),
        (((0, 0), (1, 1), (1, 0)), (), "stride is zero"),
        (((0,), (1,), (1,)), (), "takes 2 offsets"),
        (((0, 0), (2, 1), (1, 1)), (0,), "static size 1"),
    ],
)
def test_what_is_wrong_with_the_ints_is_found_when_the_op_is_built(window, drop, message):
    with pytest.raises(gk.VerificationError, match=message):
        gk.trace(lambda a: ops.extract_slice(a, *window, drop=drop), GRID)


def test_the_verifier_looks_at_one_op_only():
    program = gk.trace(lambda a: ops.subview(a, (const(5), 0), (3, 1)), GRID)
    for stage in program, Simplify().run(program):
        gk.verify(stage)
        with pytest.raises(gk.ConstraintError, match="out of bounds"):
            gk.interpret(stage, GRID)
    with pytest.raises(gk.VerificationError, match="do not fit"):
        gk.trace(lambda a, i: ops.subview(a, (i, 0), (7, 1)), GRID, 0)
    with pytest.raises(gk.VerificationError, match="integer"):
        gk.trace(lambda a, x: ops.subview(a, (x, 0), (1, 1)), GRID, 0.5)


def test_an_inserted_value_has_the_dtype_and_shape_of_the_window():
    def insert(value, array):
        return ops.insert_slice(value, array, (1, 2), (1, 3))

    with pytest.raises(gk.VerificationError, match="T is already"):
        gk.trace(insert, gk.f32[3], GRID)
    with pytest.raises(gk.VerificationError, match="does not fill"):
        gk.trace(insert, gk.f64[1], GRID)
    program = gk.trace(insert, gk.f64[None], GRID)
    for stage in program, Lower().run(program):
        assert gk.interpret(stage, np.zeros(3), GRID)[1].tolist() == [8, 9, 0, 0, 0, 13, 14, 15]
        assert GRID[1, 2] == 10
        with pytest.raises(gk.ConstraintError, match="does not fill"):
            gk.interpret(stage, np.zeros(1), GRID)


def test_a_subview_aliases_and_an_extracted_slice_does_not():
    def function(a):
        copy, view = ops.extract_slice(a, (0,), (4,)), ops.subview(a, (0,), (4,))
        a[1] = -1.0
        return ops.extract_slice(copy, (1,), (2,)), ops.extract_slice(view, (1,), (2,))

    old, new = gk.interpret(simplified(function, gk.f64[6]), np.arange(6.0))
    assert (old.tolist(), new.tolist()) == ([1, 2], [-1, 2])


def test_static_slices_of_slices_become_one():
    def function(a):
        row = ops.extract_slice(a, (const(2), 1), (1, const(4)), (1, 2), drop=0)
        return ops.extract_slice(row, (3,), (2,), (-2,))

    ((_, op),) = simplified(function, GRID).walk()
    assert (op.offsets, op.sizes, op.strides, op.drop) == ((2, 7), (1, 2), (1, -4), (0,))


def test_dynamic_offsets_compose_and_fold():
    def function(a, i):
        return ops.subview(ops.subview(a, (i + 2,), (8,), (2,)), (1,), (3,))

    program = simplified(function, gk.f64[40], gk.index)
    assert kinds(program).count("Subview") == 1
    match program.results[0].op.offsets[0].op:
        case ops.Add(a, b):
            assert {gk.constant(a) or a.name, gk.constant(b) or b.name} == {"i", 4}
        case other:
            pytest.fail(f"not folded: {other}")


def test_index_arithmetic_that_cancels_gives_a_static_size():
    program = simplified(lambda a, i: ops.subview(a, (i,), ((i + 4) - i,)), gk.f64[None], gk.index)
    assert program.results[0].type == gk.f64[4]


def test_static_types_are_carried_through_users_loops_and_branches():
    def function(a, n):
        part = ops.extract_slice(a, (0,), (const(2) + 1,))
        (total,) = ops.for_loop(0, n, 1, [part * 2.0], lambda i, x: np.sqrt(x) + part)
        (chosen,) = ops.cond(n > 1, lambda: total, lambda: -part)
        return chosen, chosen.shape[0]

    assert gk.trace(function, gk.f64[8], gk.index).results[0].type == gk.f64[None]
    program = simplified(function, gk.f64[8], gk.index)
    assert program.results[0].type == gk.f64[3]
    assert gk.constant(program.results[1]) == 3
    assert "?" not in str(program)


def test_a_loop_that_changes_a_size_stays_dynamic():
    def function(a, n):
        start = ops.subview(a, (0,), (const(5),))
        return ops.for_loop(0, n, 1, [start], lambda i, x: x[1:])[0]

    assert gk.interpret(simplified(function, gk.f64[8], 2), np.arange(8.0), 2).tolist() == [2, 3, 4]


def test_a_cast_that_forgets_is_dropped():
    program = simplified(lambda a: gk.convert(a, gk.f64[None, None])[1:, 0], GRID)
    assert kinds(program) == ["Subscript"]
    assert program.results[0].type == gk.f64[5]


def test_a_cast_that_adds_a_size_is_pushed_into_the_view_and_still_checked():
    def function(a, n):
        rows = gk.convert(ops.subview(a, (0, 0), (n, n)), gk.f64[3, None])
        return gk.convert(rows, gk.f64[None, 3])

    program = simplified(function, GRID, gk.index)
    assert "ShapeCast" not in kinds(program)
    assert gk.interpret(program, GRID, 3).tolist() == GRID[:3, :3].tolist()
    with pytest.raises(gk.ConstraintError):
        gk.interpret(program, GRID, 2)


def test_a_cast_is_between_compatible_types_only():
    for other in gk.f64[7, 8], gk.f64[None]:
        with pytest.raises(gk.VerificationError):
            gk.trace(lambda a: gk.emit(ops.ShapeCast(a, other)), GRID)


BOUNDS = [None, -4, -1, 0, 1, 3]
SLICES = [slice(*parts) for parts in itertools.product(BOUNDS, BOUNDS, [None, 2, -1, -3])]


def test_the_size_of_a_subscript_becomes_arithmetic():
    program = simplified(lambda a: [a[entry].shape[0] for entry in SLICES], gk.f64[None])
    assert "Subscript" not in kinds(program)
    for size in range(8):
        assert gk.interpret(program, np.ones(size)) == [len(range(size)[s]) for s in SLICES]


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a.T,
        lambda a: a.ravel(),
        lambda a: a.reshape(-1, 3),
        lambda a: a[None, 1:, ::2],
        lambda a: np.broadcast_to(a, (2, *a.shape)),
    ],
)
def test_the_size_of_a_view_needs_no_view(view):
    program = simplified(lambda a: view(a).shape, gk.f64[None, None])
    assert all(isinstance(sym.type, gk.Scalar) for sym, _ in program.walk())
    assert gk.interpret(program, GRID) == view(GRID).shape


@pytest.mark.parametrize("size", [None, 7])
def test_subscripts_of_subscripts_keep_their_meaning(size):
    pairs = random.Random(0).sample(list(itertools.product(SLICES, repeat=2)), 600)
    program = simplified(lambda a: [a[i][j] for i, j in pairs], gk.i64[size])
    for array in map(np.arange, [size] if size else range(9)):
        results = gk.interpret(program, array)
        assert [x.tolist() for x in results] == [array[i][j].tolist() for i, j in pairs]
    if size:
        assert all(op.array is program.inputs[0] for _, op in program.walk())


@pytest.mark.parametrize(
    "function",
    [
        lambda a, i: a[1:-1][2:-1],
        lambda a, i: a[i][None, 1::2][0, 1:3],
        lambda a, i: a[:, None][1:, :, i][..., None],
        lambda a, i: a[2:, i][1],
    ],
)
def test_common_subscripts_of_dynamic_arrays_become_one(function):
    program = simplified(function, gk.f64[None, None], gk.index)
    assert len(kinds(program)) == 1
    np.testing.assert_array_equal(gk.interpret(program, GRID, 2), function(GRID, 2), strict=True)


def test_an_element_outside_a_view_is_an_error_though_it_is_inside_the_array():
    for type in gk.f64[None], gk.f64[8]:
        program = simplified(lambda a: a[: const(3)][5], type)
        with pytest.raises(IndexError):
            gk.interpret(program, np.ones(8))


def test_windows_fuse_with_the_arithmetic_on_them():
    def function(a, i):
        left, right = ops.extract_slice(a, (i,), (800_000,)), ops.subview(a, (1,), (800_000,))
        return ops.insert_slice(left * 2 + right, a, (0,), (800_000,))

    a = np.arange(900_000.0)
    kernel = gk.compile(gk.trace(function, a, 3))
    assert [kinds(kernel.program).count(kind) for kind in ("Fused", "Copy")] == [1, 1]
    expected = np.concatenate([a[3:800_003] * 2 + a[1:800_001], a[800_000:]])
    np.testing.assert_array_equal(kernel(a, 3), expected)


class Forget(gk.Op):
    """Its lowering is more static than it is."""

    x: gk.Operand
    result = gk.f64[None]

    def lower(self):
        return self.x.copy()


@pytest.mark.parametrize("offset", [1, 3])
@pytest.mark.parametrize("size", [1, 3])
def test_a_window_that_turns_out_not_to_fit_fails_when_it_runs(offset, size):
    forgetful = (lambda a: gk.convert(a, gk.f64[None])), (lambda a: gk.emit(Forget(a)))
    for forget, transformer in zip(forgetful, (Simplify(), Lower())):
        program = gk.trace(lambda a: ops.subview(forget(a), (offset,), (size,)), gk.f64[3])
        program = transformer.run(program)
        if offset + size <= 3:
            assert gk.interpret(program, np.arange(3.0)).tolist() == [1]
            continue
        with pytest.raises(gk.ConstraintError):
            gk.interpret(program, np.arange(3.0))
