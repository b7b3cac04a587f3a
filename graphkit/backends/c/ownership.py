"""Arrays in C: where their elements are, and who holds their memory.

An array is a pointer, sizes, strides and an *owner*. The owner of memory from the heap, or of an
object that Python keeps for C, is a block that counts its holders. That of an argument is an odd
number that says which, and an array on the stack has none. A variable that makes an array, or that
a loop or a branch passes one through, holds the owner until the last use of it or of a view of it.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from graphkit import ops
from graphkit.analyzers.liveness import Liveness
from graphkit.backends.c.expressions import NO_MEMORY, c_type, literal
from graphkit.backends.c.writer import Writer
from graphkit.ir import Array, Block, Program, Scalar, Sym, TupleType, Type
from graphkit.ir.op import INPUT, is_standard
from graphkit.ir.questions import containments_of
from graphkit.ir.types import GeneratorType, RandomStateType
from graphkit.ops.containers import Bytes, ContainerOp, Text
from graphkit.ops.loop_level import Local
from graphkit.passes.base import analyze
from graphkit.passes.uses import needed
from graphkit.transformers.loops.coverage import is_contiguous_part
from graphkit.transformers.native.regions import CallBack, Inexpressible
from graphkit.transformers.native.storage import CODES, is_machine_type, is_native_type, parts_held

Strides = Literal["dense", "rows", "any"]
"""What is known of an array: it is C-contiguous, or each row is, or nothing."""

_STACK_BYTES = 2048
STREAM_WORDS = 3
"""A random stream has its bit generator, its spare normal and NumPy's table of distributions."""


class Layout(NamedTuple):
    """An array as C expressions. Strides count elements."""

    pointer: str
    sizes: tuple[str, ...]
    strides: tuple[str, ...]
    owner: str = "0"


class Foreign(NamedTuple):
    """An object that stays in Python. C can draw from a random stream through its `words`."""

    owner: str
    words: tuple[str, ...] = ()


Value: TypeAlias = "str | Layout | Foreign | list[Value]"


def is_stream(type: Type) -> bool:
    return isinstance(type, GeneratorType | RandomStateType)


def words_of(value: Value) -> list[str]:
    if isinstance(value, Layout):
        return [value.owner, value.pointer, *value.sizes, *value.strides]
    if isinstance(value, Foreign):
        return [value.owner, *value.words]
    return [value] if isinstance(value, str) else [x for item in value for x in words_of(item)]


def owners_of(value: Value) -> Iterator[str]:
    if isinstance(value, Layout | Foreign):
        yield value.owner
    elif isinstance(value, list):
        for item in value:
            yield from owners_of(item)


class ArrayPrinter(Writer):
    def __init__(self, program: Program, strides: Mapping[Sym, Strides]) -> None:
        super().__init__(program)
        self.strides = strides
        self.arrays: dict[Sym, Layout] = {}
        self.others: dict[Sym, Foreign | list[Value]] = {}
        self._held: dict[object, dict[str, float]] = {}
        """For the scope of each block, until when it needs each owner that it holds."""

    # ---- Values ----

    def get(self, sym: Sym) -> Value:
        found = self.arrays.get(sym, self.others.get(sym))
        return self.value(sym) if found is None else found

    def bind(self, sym: Sym, value: Value, holds: bool = False) -> None:
        """With `holds`, the symbol's block is to let go of the owners. Otherwise it borrows."""
        if isinstance(value, str):
            self.values[sym] = value
            return
        if isinstance(value, Layout):
            self.arrays[sym] = value
        else:
            self.others[sym] = value
        held, until = (
            self._held.setdefault(sym.scope, {}),
            analyze(self.program, Liveness).until(sym),
        )
        for owner in owners_of(value):
            if holds or owner in held:
                held[owner] = max(held.get(owner, 0), until)

    def release(self, statement: Sym, keep: Sequence[Sym] = ()) -> None:
        """Let go of what is last used by a statement, unless one of `keep` needs it."""
        held = self._held.get(statement.scope, {})
        kept = {x for sym in keep if sym not in self.values for x in owners_of(self.get(sym))}
        for owner in [x for x, until in held.items() if until <= statement.time and x not in kept]:
            del held[owner]
            self.line(f"gk_release(&{owner});")

    def leave(self, block: Block) -> None:
        """C lets go of the rest at the closing brace."""
        self._held.pop(block.scope, None)

    def variable(self, type: Type, hint: str, is_dense: bool = False) -> Value:
        """New variables for a value of any type."""
        if isinstance(type, TupleType):
            return [self.variable(item, hint, is_dense) for item in type.items]
        if (parts := parts_held(type)) is not None and is_native_type(type):
            return [self.variable(part, hint) for part in parts]
        if isinstance(type, Text | Bytes):
            return self.variable(CODES, hint, is_dense=True)
        if isinstance(type, Scalar) and is_machine_type(type):
            return self.declare(hint, c_type(type), "0")
        owner = self.owner("0")
        if not isinstance(type, Array) or not is_machine_type(type):
            count = STREAM_WORDS * is_stream(type)
            return Foreign(owner, tuple(self.declare(hint, "void *", "0") for _ in range(count)))
        sizes = [self.declare("size", "i64", "0") if n is None else str(n) for n in type.shape]
        known = [type.shape[axis + 1 :] if is_dense else (None,) for axis in range(len(sizes))]
        strides = [
            self.declare("stride", "i64", "0") if None in rest else str(math.prod(rest))  # type: ignore[arg-type]
            for rest in known
        ]
        pointer = self.declare(hint, f"{c_type(type)} *", "0")
        return Layout(pointer, tuple(sizes), tuple(strides), owner)

    def nothing(self, type: Type) -> Value:
        """What stands where there is no value of a native type."""
        if (parts := parts_held(type)) is not None:
            return [*map(self.nothing, parts)]
        if not isinstance(type, Array | Text | Bytes):
            return "0" if isinstance(type, Scalar) else Foreign("0")
        array = type if isinstance(type, Array) else CODES
        sizes = tuple(str(size or 0) for size in array.shape)
        return Layout(f"(({c_type(array)} *)0)", sizes, ("1",) * len(sizes))

    def joining(self, sym: Sym, *sources: Sym) -> Value:
        """Variables for a value that a loop or a branch passes on."""
        if not is_native_type(sym.type):
            raise Inexpressible(f"a value of type {sym.type} that a loop or a branch passes on")
        is_dense = isinstance(sym.type, Array) and all(map(self.is_dense, sources or [sym]))
        return self.variable(sym.type, sym.name, is_dense)

    def pass_on(self, targets: Sequence[Value], values: Sequence[Value]) -> None:
        """Assign all at once, holding the new owners before letting go of the old ones."""
        pairs = [(target, value) for target, value in zip(targets, values) if target != value]
        held = [self._held_again(value) for _, value in pairs]
        changed = [target for target, _ in pairs]
        for owner in owners_of(changed):
            self.line(f"gk_release(&{owner});")
        self.assign(words_of(changed), words_of(held))

    def _held_again(self, value: Value) -> Value:
        if isinstance(value, Layout | Foreign):
            return value._replace(owner=self.declare("owner", "void *", f"gk_hold({value.owner})"))
        return value if isinstance(value, str) else [*map(self._held_again, value)]

    def owner(self, value: str) -> str:
        """A new variable that lets go of what it holds when its block ends."""
        name = self.name("memory", "void *")
        self.line(f"GK_OWNED void *{name} = {value};")
        return name

    # ---- What is known of arrays ----

    def is_dense(self, array: Sym) -> bool:
        """Whether it is C-contiguous, whichever way the program has come by it."""

        def sources(sym: Sym) -> list[Sym]:
            return [x for x in self.program.aliases.sources(sym) if x.type.mutable]

        def keeps_it(sym: Sym) -> bool:
            if not isinstance(sym.type, Array | TupleType):  # A container takes any strides.
                return False
            if sym.op is INPUT and not sources(sym):
                return self.strides.get(sym, "dense") == "dense"
            if not isinstance(sym.op, ops.Project) and sym.scope in self._called_back:
                return self.is_new(sym)
            return is_contiguous_part(sym.op) and not isinstance(sym.op, ops.Part)

        return all(map(keeps_it, needed([array], sources)))

    def is_new(self, result: Sym) -> bool:
        """Whether Python makes a result for C alone, and so may hand over a contiguous copy."""
        made = needed([result], self.program.aliases.sources)
        is_known = all(is_standard(x.op) and not isinstance(x.op, ops.Opaque) for x in made)
        return is_known and all(x.scope in self._called_back for x in made)

    @functools.cached_property
    def _called_back(self) -> set[object]:
        return {op.body.scope for _, op in self.program.walk() if isinstance(op, CallBack)}

    def is_on_stack(self, array: Sym) -> bool:
        size = array.numeric.size if isinstance(array.type, Array) else None  # type: ignore[union-attr]
        is_small = size is not None and size * array.dtype.itemsize <= _STACK_BYTES
        return is_small and array not in self._escaping

    @functools.cached_property
    def _escaping(self) -> frozenset[Sym]:
        """The arrays that may outlive their block, or that Python may get to see."""
        found = list(self.program.results)
        for sym, op in self.program.walk():
            found += (x for block in op.blocks for x in block.results)
            found += (
                (item for item, _ in containments_of(sym)) if isinstance(op, ContainerOp) else ()
            )
            if isinstance(op, CallBack):
                found += op.uses
            elif isinstance(op, ops.Reshape | ops.Ravel) and not self.is_dense(op.array):
                found.append(op.array)
        return self.program.aliases.all_roots(found)

    # ---- Making arrays ----

    def dense(self, pointer: str, sizes: Sequence[str], owner: str = "0") -> Layout:
        strides = ["1"] * bool(sizes)
        for size in sizes[:0:-1]:
            if size.isdigit() and strides[0].isdigit():
                strides.insert(0, str(min(int(size) * int(strides[0]), 2**62)))
            else:
                strides.insert(0, self.declare("stride", "i64", f"{size} * {strides[0]}"))
        return Layout(pointer, tuple(sizes), tuple(strides), owner)

    def allocate(self, sym: Sym, op: ops.Empty | Local | ops.ArrayConst) -> None:
        type, shape = c_type(sym.type), op.shape if isinstance(op, ops.Empty) else sym.numeric.shape
        sizes = [
            self.declare("size", "i64", self.value(n)) if isinstance(n, Sym) else str(n)
            for n in shape
        ]
        count = " * ".join(sizes * ("0" not in sizes)) or "1"
        contents = self._contents(sym, op)
        is_shared = isinstance(op, ops.ArrayConst) and sym not in self._escaping
        if is_shared and not self.program.history.written(frozenset([sym])):
            pointer = self.name(sym.name, f"{type} *")
            self.line(f"static {type} {pointer}[{count}] = {{{contents}}};")
            return self.bind(sym, self.dense(pointer, sizes))
        if self.is_on_stack(sym):
            pointer = self.name(sym.name, f"{type} *")
            self.line(f"{type} {pointer}[{count}] = {{{contents}}};")
            return self.bind(sym, self.dense(pointer, sizes))
        valid = " && ".join(f"{size} >= 0" for size in sizes) or "1"
        self.require(valid, ValueError, "negative dimensions are not allowed")
        size, held = " * ".join([f"sizeof({type})", *sizes]), sum(map(len, self._held.values())) + 1
        owner = self.owner(f"gk_allocate(context, {held}, (f64){size}, {size})")
        self.require(owner, MemoryError, NO_MEMORY)
        pointer = self.declare(sym.name, f"{type} *", f"gk_contents({owner})")
        if not isinstance(op, ops.Empty):
            self.line(f"__builtin_memcpy({pointer}, ({type}[]){{{contents}}}, {size});")
        return self.bind(sym, self.dense(pointer, sizes, owner), holds=True)

    def _contents(self, sym: Sym, op: Any) -> str:
        if isinstance(op, ops.ArrayConst):
            return ", ".join(literal(x, sym.numeric.element) for x in op.value.flat) or "0"
        return self.value(op.value) if isinstance(op, Local) else "0"
