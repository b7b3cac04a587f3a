"""A small dialect for the tests of this folder."""

import operator

import numpy as np

import graphkit as gk
from graphkit import ops


class Mod(gk.Type):
    """Integers modulo `n`."""

    n: int
    mutable = False


class Bit(gk.Type):
    mutable = False


class Cells(gk.Type):
    size: int


M = gk.Var("M", Mod)
M7 = Mod(7)


class Enter(gk.Op):
    x: gk.Operand = gk.operand(gk.index)
    to: Mod = gk.param(M)
    result = M

    def evaluate(self, x):
        return x % self.to.n


class Leave(gk.Op):
    x: gk.Operand = gk.operand(M)
    result = gk.index

    def evaluate(self, x):
        return x


class Modular(gk.Op):
    a: gk.Operand = gk.operand(M)
    b: gk.Operand = gk.operand(M)
    result = M


class ModAdd(Modular):
    commutative = True

    def evaluate(self, a, b):
        return (a + b) % self.a.type.n


class ModMul(Modular):
    commutative = True

    def evaluate(self, a, b):
        return a * b % self.a.type.n


class ModFma(Modular):
    c: gk.Operand = gk.operand(M)

    def evaluate(self, a, b, c):
        return (a * b + c) % self.a.type.n


class ModLess(Modular):
    result = Bit()

    def evaluate(self, a, b):
        return a < b


class IsSet(gk.Op):
    bit: gk.Operand = gk.operand(Bit)
    result = gk.pybool

    def evaluate(self, bit):
        return bit


class Step(gk.Op):
    """`-x` for this dialect, on purpose not its own inverse."""

    x: gk.Operand = gk.operand(M)
    result = M

    def evaluate(self, x):
        return (x + 1) % self.x.type.n


class Peek(gk.Op):
    cells: gk.Operand = gk.operand(Cells)
    at: gk.Operand = gk.operand(gk.index)
    result = M7

    def evaluate(self, cells, at):
        return cells[at]


class Poke(gk.Op):
    cells: gk.Operand = gk.operand(Cells, writes=True)
    at: gk.Operand = gk.operand(gk.index)
    value: gk.Operand = gk.operand(M7)
    result = gk.unit

    def evaluate(self, cells, at, value):
        cells[at] = value


class Times(gk.Op):
    count: gk.Operand = gk.operand(gk.index)
    body: gk.Block = gk.block(inputs=(gk.index,), results=())
    par: int = 1
    result = gk.unit

    def inductions(self):
        return [gk.Induction(self.body.inputs[0], 0, self.count)]

    def lower(self):
        ops.for_loop(0, self.count, 1, [], lambda i: gk.inline(self.body, i))


T = gk.Var("T")


class MapFold(gk.Op):
    count: gk.Operand = gk.operand(gk.index)
    zero: gk.Operand = gk.operand(T)
    map: gk.Block = gk.block(inputs=(gk.index,), results=(T,))
    combine: gk.Block = gk.block(inputs=(T, T), results=(T,))
    result = T

    def lower(self):
        def body(i, total):
            return gk.inline(self.combine, total, gk.inline(self.map, i))

        return ops.for_loop(0, self.count, 1, [self.zero], body)[0]


times, fold = gk.controller(Times), gk.controller(MapFold)


def like(value, model):
    sym = gk.as_sym(value)
    if isinstance(sym.type, Mod):
        return sym
    return gk.emit(Enter(sym, model.type)) if sym.type is gk.index else NotImplemented


def binary(kind):
    def method(self, other):
        other = like(other, self)
        return other if other is NotImplemented else gk.emit(kind(self, other))

    return method


@gk.methods(Mod)
class ModMethods:
    __add__ = __radd__ = binary(ModAdd)
    __mul__ = __rmul__ = binary(ModMul)
    __lt__ = binary(ModLess)

    def __eq__(self, other):
        return self.value == like(other, self).value

    def __neg__(self):
        return gk.emit(Step(self))

    @property
    def value(self):
        return gk.emit(Leave(self))

    def power(self, exponent=2):
        return self if exponent == 1 else self * self.power(exponent - 1)

    def __int__(self):
        return self.value

    def __round__(self, multiple=2):
        return like(self.value // multiple * multiple, self)

    def square(self):
        return self * self

    @gk.implements(np.exp2)
    def _two_to_the(self):
        return like(2**self.value, self)


@gk.methods(Bit)
class BitMethods:
    def __bool__(self):
        return gk.emit(IsSet(self))


@gk.methods(Cells)
class CellsMethods:
    def __getitem__(self, at):
        return gk.emit(Peek(self, at))

    def __setitem__(self, at, value):
        gk.emit(Poke(self, at, value))

    def __len__(self):
        return self.type.size

    @property
    def shape(self):
        return (self.type.size,)

    @property
    def first(self):
        return self[0]

    @first.setter
    def first(self, value):
        self[0] = value

    def __iadd__(self, value):
        self.first += value
        return self

    def __array_function__(self, function, types, args, kwargs):
        return sum(self) if function is np.sum else NotImplemented

    def total(self):
        return fold(len(self), self[0] * 0, operator.add)(self.__getitem__)
