"""A small accelerator DSL in the style of Spatial: on-chip memories, and a map-reduce controller.

The DSL has its own type, `SRAM`, and four ops. A program in it can be verified, printed and
interpreted as it is. `Reduce` lowers itself to a loop, and one pass turns the memories into arrays,
after which the ordinary NumPy compiler takes over.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import graphkit as gk
from graphkit import ops

T = gk.Var("T", gk.AnyOf(gk.i32, gk.f32, gk.f64))
DEPTH = gk.Var("DEPTH")


class SRAM(gk.Type):
    """An on-chip memory of `depth` words."""

    word: gk.Scalar
    depth: int


class Allocate(gk.Op):
    """A new memory, full of zeros."""

    word: gk.Scalar = gk.param(T)
    depth: int = gk.param(DEPTH)
    result = SRAM(T, DEPTH)

    def evaluate(self) -> list[Any]:
        return [self.word.python(0)] * self.depth


class Burst(gk.Op):
    """Fill a memory from an off-chip array, starting at `offset`."""

    memory: gk.Operand = gk.operand(SRAM(T, DEPTH), writes=True)
    dram: gk.Operand = gk.operand(gk.ArrayOf(T, rank=1))
    offset: gk.Operand = gk.operand(gk.index)
    result = gk.unit

    @gk.require("the burst lies inside the array")
    def inside(self) -> gk.Sym:
        assert isinstance(self.memory.type, SRAM)
        end = self.offset + self.memory.type.depth
        return (self.offset >= 0) & (end <= self.dram.shape[0])

    def evaluate(self, memory: list[Any], dram: gk.NDArray, offset: int) -> None:
        memory[:] = dram[offset : offset + len(memory)]


class Read(gk.Op):
    """One word of a memory."""

    memory: gk.Operand = gk.operand(SRAM(T, DEPTH))
    address: gk.Operand = gk.operand(gk.index)
    result = T

    def evaluate(self, memory: list[Any], address: int) -> Any:
        return memory[address]


class Reduce(gk.Op):
    """`combine` the results of `map(i)` for `i` in `range(0, stop, step)`, starting from `zero`."""

    stop: gk.Operand = gk.operand(gk.index)
    zero: gk.Operand = gk.operand(T)
    map: gk.Block = gk.block(inputs=(gk.index,), results=(T,))
    combine: gk.Block = gk.block(inputs=(T, T), results=(T,))
    step: int = 1
    result = T

    def verify(self) -> None:
        if self.step < 1:
            raise gk.VerificationError("step must be at least 1")

    def lower(self) -> gk.Sym:
        def body(i: gk.Sym, total: gk.Sym) -> Any:
            return gk.inline(self.combine, total, gk.inline(self.map, i))

        return ops.for_loop(0, self.stop, self.step, [self.zero], body)[0]


def total(word: gk.Scalar, stop: gk.Value, step: int, term: Callable[[gk.Sym], gk.Sym]) -> gk.Sym:
    add = gk.trace_block(lambda a, b: a + b, word, word)
    return gk.emit(Reduce(stop, word.python(0), gk.trace_block(term, gk.index), add, step))


class MemoriesToArrays(gk.Transformer):
    """Make each memory a NumPy array. The checks that `Burst` staged stay where they are."""

    retypes = True

    def transform(self, sym: gk.Sym, op: gk.Op) -> gk.Sym | None:
        match op:
            case Allocate(word, depth):
                return ops.zeros(depth, word)
            case Burst(memory, dram, offset):
                return ops.assign(memory, dram[offset : offset + len(memory)])
            case Read(memory, address):
                return memory[address]
        return None


TILE = 64


def dot_product(a: gk.Sym, b: gk.Sym) -> gk.Sym:
    def tile(start: gk.Sym) -> gk.Sym:
        x, y = gk.emit(Allocate(gk.f32, TILE)), gk.emit(Allocate(gk.f32, TILE))
        gk.emit(Burst(x, a, start))
        gk.emit(Burst(y, b, start))
        return total(gk.f32, TILE, 1, lambda i: gk.emit(Read(x, i)) * gk.emit(Read(y, i)))

    return total(gk.f32, a.shape[0], TILE, tile)


def main() -> None:
    program = gk.trace(dot_product, gk.f32[None], gk.f32[None])
    print(program)
    assert gk.parse(str(program)) == program

    kernel = gk.compile(MemoriesToArrays().run(program))
    print(kernel.source)

    a, b = np.arange(256, dtype=np.float32), np.ones(256, np.float32)
    assert gk.interpret(program, a, b) == kernel(a, b) == a @ b
    try:
        kernel(a, b[:100])
    except gk.ConstraintError as error:
        print("Too short an array:", error)


if __name__ == "__main__":
    main()
