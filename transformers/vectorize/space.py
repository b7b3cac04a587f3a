"""How much memory whole-array statements take, and so how many lanes a strip can have.

What is measured is the code that was emitted, where a view takes nothing and a sum of products may
have become a matrix product. The bound must hold whatever later passes do. So an array counts as if
it were never freed, unless it is an elementwise result: those count twice their peak, since a fused
kernel holds its operands and its results at once.
"""

from __future__ import annotations

import bisect
import functools
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from graphkit import Array, Block, Refusal, Sym, ops
from graphkit.analyzers.loops.affine import Affine, user_name
from graphkit.kit import AnyStrips, AsInPython, AssignWhere, needed, tick
from graphkit.ops import Contract, MathEach, ScatterEach, Strided
from graphkit.transformers.vectorize.entry_tests import LaneGuards

Extent: TypeAlias = tuple[Affine, ...]
"""Lengths whose product bounds an axis of the lanes. The first axis has the strip's length too."""

_VIEWS = ops.Subscript, ops.Transpose, ops.BroadcastTo, ops.Part, ops.ShapeCast, Strided
_PYTHON_NUMBER = 40  # Bytes, with its place in a list.


class Size(NamedTuple):
    """So much for each lane of a strip, and so much whatever its length."""

    each: Affine = Affine()
    fixed: Affine = Affine()

    def times(self, factor: Affine | int) -> Size:
        return Size(self.each * factor, self.fixed * factor)

    def plus(self, other: Size) -> Size:
        return Size(self.each + other.each, self.fixed + other.fixed)

    def in_units(self) -> Amounts:
        """As multiples of lengths that are in lowest terms, so that like ones can be compared."""
        amounts: Amounts = Counter()
        for is_fixed, length in enumerate(self):
            if factor := math.gcd(*length.terms.values()):
                unit = Affine({product: n // factor for product, n in length.terms.items()})
                amounts[Size(fixed=unit) if is_fixed else Size(each=unit)] = factor
        return amounts


Amounts: TypeAlias = Counter[Size]
"""How many there are of each unit. No unit is negative, though its terms may be, as in `m - 4`."""


class _Mark(NamedTuple):
    time: int
    extents: tuple[Extent, ...]
    source: Sym | None


class Space:
    """Remembers for which lanes each new statement was emitted, to measure it afterward."""

    def __init__(self, guards: LaneGuards) -> None:
        self.guards, self.nest = guards, guards.nest
        self.is_guarded = False
        """Whether the guard fails when one iteration's arrays are large."""
        self._marks: list[_Mark] = []

    def mark(self, extents: tuple[Extent, ...], source: Sym | None = None) -> None:
        """What is emitted from now on is for these lanes, and stands for the old `source`."""
        self._marks.append(_Mark(tick(), extents, source))

    def measure(self, block: Block) -> Size:
        """The bytes that a block allocates, apart from the strips in it, which have their own."""
        statements = live(block, in_strips=False)
        sizes = self._sizes(statements)
        passing = {
            x: size.in_units()
            for x, size in sizes.items()
            if isinstance(x.op, ops.Elementwise | ops.Gather)
        }
        parts = [size for sym, size in sizes.items() if sym not in passing]
        all_at_once = sum(passing.values(), Counter[Size]())
        for unit, most in _peak(statements, passing, block).items():
            parts.append(unit.times(min(2 * most, all_at_once[unit])))
        return functools.reduce(Size.plus, parts, Size())

    def _sizes(self, statements: list[Sym]) -> dict[Sym, Size]:
        sizes: dict[Sym, Size] = {}
        reduced: dict[Sym, Size] = {}
        for sym in statements:
            # A copy has its original's id, so what was copied from the old loop has no mark.
            position = bisect.bisect(self._marks, sym.id, key=lambda mark: mark.time)
            if not position or not (mark := self._marks[position - 1]).extents:
                continue
            if (smaller := self._reduced(sym, mark, reduced)) is not None:
                reduced[sym] = smaller
            if width := _bytes_per_element(sym):
                sizes[sym] = (reduced.get(sym) or self._elements(sym, mark)).times(width)
        return sizes

    # ---- Lanes ----

    def _elements(self, sym: Sym, mark: _Mark) -> Size:
        rank = len(mark.extents)
        if isinstance(sym.type, Array) and sym.type.size is not None:
            return Size(fixed=Affine(sym.type.size))
        if isinstance(sym.type, Array) and sym.ndim >= rank:
            # One that is the same in all lanes has only the axes of an old array.
            alike = {self._size(x) for x in _arrays(mark.source) if x.ndim == sym.ndim}
            return self._of_shape(sym.type.shape, mark).plus(Size(fixed=sum(alike, Affine())))
        return self._of_shape((None,) * rank, mark).times(self._widest(mark))

    def _reduced(self, sym: Sym, mark: _Mark, known: dict[Sym, Size]) -> Size | None:
        """The size of a value that has lost some axes of the lanes, or is made of such values."""
        op = sym.op
        if isinstance(op, Contract | ops.Reduction) and op.inputs[0].ndim >= len(mark.extents):
            shapes = zip(*(x.numeric.shape for x in op.inputs))
            whole = [next((n for n in sizes if n != 1), 1) for sizes in shapes]
            return self._of_shape([1 if k in op.axes else n for k, n in enumerate(whole)], mark)
        if isinstance(op, ops.Subscript):
            return known.get(op.array)
        if isinstance(op, AssignWhere):
            return known.get(op.value)
        if isinstance(op, ops.Elementwise) and sym.ndim < len(mark.extents):
            alike = (x for x in op.inputs if x in known and x.numeric.shape == sym.numeric.shape)
            return next(map(known.get, alike), None)
        return None

    def _of_shape(self, shape: Iterable[int | None], mark: _Mark) -> Size:
        """The elements of an array that has the axes of the lanes, and then those of the items."""
        sizes, rank = list(shape), len(mark.extents)
        lengths = [x for extent, n in zip(mark.extents, sizes) if n != 1 for x in extent]
        count = math.prod(map(self._bound, lengths), start=self._items(sizes[rank:], mark))
        return Size(fixed=count) if sizes[0] == 1 else Size(each=count)

    def _bound(self, length: Affine) -> Affine:
        highest = self.guards.highest(length)
        if highest is None:
            raise Refusal("the memory that it would take is not known on entry")
        return highest if self.guards.require(highest) else Affine()

    # ---- The arrays that each lane has ----

    def _items(self, shape: list[int | None], mark: _Mark) -> Affine:
        """The elements of an array in one lane: those of an old one with as many long axes."""
        if None not in shape:
            return Affine(math.prod(n or 0 for n in shape))
        arrays = _arrays(mark.source)
        alike = [x for x in arrays if _long_axes(x.numeric.shape) == _long_axes(shape)]
        if alike:
            return sum({self._size(x) for x in alike}, Affine())
        return math.prod(map(self._size, arrays), start=Affine(1))

    def _widest(self, mark: _Mark) -> Affine:
        return sum({self._size(x) for x in _arrays(mark.source)} or {Affine(1)}, Affine())

    def extents_of(self, array: Sym) -> tuple[Extent, ...]:
        return tuple((self._length(array, axis),) for axis in range(array.ndim))

    def _size(self, array: Sym) -> Affine:
        return math.prod((length for (length,) in self.extents_of(array)), start=Affine(1))

    def _length(self, array: Sym, axis: int) -> Affine:
        length = self.nest.patterns.region(array).spans[axis][1]
        made = [x for x in length.atoms if x.kind == "size" and not self.nest.is_known(x)]
        return self._bound(length.substitute({x: self._made(x.sym, x.axis) for x in made}))

    def _made(self, array: Sym, axis: int) -> Affine:
        """A bound on an axis of an array that the nest makes, from the axes of its operands."""
        op = array.op
        operands = [x for x in op.inputs if isinstance(x.type, Array) and x.ndim]
        if array in self.nest.patterns.views:
            return self._length(array, axis)
        if isinstance(op, ops.Elementwise):
            back = array.ndim - axis
            axes = [(x, x.ndim - back) for x in operands if x.ndim >= back]
        elif isinstance(op, ops.Reduction | ops.Scan | ops.MatMul | ops.Subscript):
            axes = [(x, k) for x in operands for k in range(x.ndim)]
        else:
            raise Refusal(f"the size of {user_name(array) or 'an array'} is not known on entry")
        return sum({self._length(*pair) for pair in axes}, Affine())


def _arrays(source: Sym | None) -> list[Sym]:
    """The arrays that an old statement takes or gives whole."""
    if source is None or isinstance(source.op, ops.Load | ops.Store | ops.Dim):
        return []
    return [x for x in (source, *source.op.inputs) if isinstance(x.type, Array)]


def _long_axes(shape: Iterable[int | None]) -> int:
    return sum(size != 1 for size in shape)


def _bytes_per_element(sym: Sym) -> int:
    op = sym.op
    if isinstance(op, ScatterEach):  # It may select from its operands, and join the indices.
        return 8 * (2 + (op.array.ndim > 1) * 3 + (op.mask is not None) * (len(op.indices) + 2))
    if isinstance(op, MathEach | AsInPython):
        return _PYTHON_NUMBER * (len(op.inputs) + 1)
    if isinstance(op, AssignWhere | ops.Dot):  # Positions and values, or copies of both vectors.
        return 16
    is_new = isinstance(sym.type, Array) and not isinstance(op, (*_VIEWS, ops.Undefined))
    return sym.dtype.itemsize if is_new else 0


def _peak(statements: list[Sym], sizes: dict[Sym, Amounts], block: Block) -> Amounts:
    """The most that some arrays take at once, if each is freed after the last use of its memory."""
    held: set[Sym] = set()
    now, peak = Counter[Size](), Counter[Size]()
    steps = [(None, block.results), *((x, x.op.uses) for x in reversed(statements))]
    for sym, used in steps:
        results = [x for inner in (sym.op.blocks if sym is not None else ()) for x in inner.results]
        for array in map(_base, (*used, *results)):
            if array in sizes and array not in held:
                held.add(array)
                now += sizes[array]
        peak |= now
        if sym is not None and sym in held:
            now -= sizes[sym]
    return peak


def _base(array: Sym) -> Sym:
    while isinstance(array.op, (*_VIEWS, ops.View)):
        array = array.op.inputs[0]
    return array


def live(block: Block, in_strips: bool = True) -> list[Sym]:
    """The statements that will run, with or without those in the strips of a loop."""

    def walk(block: Block) -> Iterator[Sym]:
        for sym, op in block:
            for inner in op.blocks if in_strips or not isinstance(op, AnyStrips) else ():
                yield from walk(inner)
            yield sym

    statements = list(walk(block))
    blocks = [block, *(inner for sym in statements for inner in sym.op.blocks)]
    acting = [x for x in statements if x.op.has_writes or x.op.observable or x.op.blocks]
    inside = set(statements)
    used = needed(
        [*acting, *(x for each in blocks for x in each.results)],
        lambda sym: sym.op.uses if sym in inside else (),
    )
    return [sym for sym in statements if sym in used]
