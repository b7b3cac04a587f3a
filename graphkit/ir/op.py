"""The base class of ops: everything about an op follows from its one class statement."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Container, Iterable, Sequence
from types import FunctionType, MethodType
from typing import Any, ClassVar, Literal, NamedTuple, Self, dataclass_transform

from graphkit.ir import registry
from graphkit.ir.blocks import Block
from graphkit.ir.brief import brief_repr
from graphkit.ir.fields import (
    Field,
    block,
    declared_fields,
    initializer,
    mixed,
    operand,
    operands,
    param,
)
from graphkit.ir.implementations import F
from graphkit.ir.meaning import is_likeness, set_apart
from graphkit.ir.symbol import Sym
from graphkit.ir.trees import exact_key
from graphkit.ir.types import Type


class Effects(NamedTuple):
    """The mutable operands that an op itself reads, writes, and shares with its result."""

    reads: tuple[Sym, ...] = ()
    writes: tuple[Sym, ...] = ()
    aliases: tuple[Sym, ...] = ()


class Flow(NamedTuple):
    """One value that an op passes around unchanged, by position.

    It comes from `op.inputs[operand]` and from the block `results`, and it goes to the block
    `inputs` and to item `output` of the op's tuple. Block positions are (block, index) pairs.
    """

    operand: int | None = None
    results: tuple[tuple[int, int], ...] = ()
    inputs: tuple[tuple[int, int], ...] = ()
    output: int | None = None

    def sources(self, op: Op) -> list[Sym]:
        first = [] if self.operand is None else [op.inputs[self.operand]]
        return first + [op.blocks[b].results[i] for b, i in self.results]

    def targets(self, op: Op) -> list[Sym]:
        return [op.blocks[b].inputs[i] for b, i in self.inputs]


class Induction(NamedTuple):
    """A block's input that takes the values of `range(start, stop, step)`, in that order.

    Each bound is an int, or an operand of the op.
    """

    iterator: Sym
    start: Sym | int
    stop: Sym | int
    step: Sym | int = 1


class Element(NamedTuple):
    """The place in a mutable operand at `indices`, which are ints or operands of the op.

    Different indices that are not negative must be different places. A negative one may be any
    place along its axis, unless the memory is an array, where it counts from the end.
    """

    memory: Sym
    indices: Sequence[Sym | int]


class Condition(NamedTuple):
    """A block runs only if the boolean `test` has the truth `holds`.

    The test is an operand, and is for the first run. With `again`, it is one of the block's
    results, and is for each further one. If it `decides`, the block runs whenever it has that
    truth.
    """

    block: Block
    test: Sym
    holds: bool = True
    decides: bool = True
    again: bool = False


class Containment(NamedTuple):
    """The op puts the mutable operand `item`, or what that holds, in a `container` that it writes.

    With no container, it is the op's result. What is taken out later may be the very item.
    """

    item: Sym
    container: Sym | None = None


class Work(NamedTuple):
    """What one run of an op takes. With no `bytes`, it reads and writes all of its arrays.

    An operation of the `kind` "function" is like a sine, one of a "product" is done by BLAS, one
    of a "sort" puts an element in its place, and one in "python" is a step of the interpreter.
    `rows` is how often NumPy starts afresh on the way.
    """

    operations: Any
    kind: Literal["arithmetic", "function", "gather", "product", "python", "sort"] = "arithmetic"
    bytes: Any = None
    rows: Any = 0


def no_work(op: Op, size: Callable[..., Any]) -> Work:
    """The `estimate_work` of a view, and of bookkeeping."""
    return Work(0, bytes=0)


def only_moves(op: Op, size: Callable[..., Any]) -> Work:
    return Work(0)


def loop_form(method: F) -> F:
    """Mark a method, with the parameters of `evaluate`, that says the op in Python to be staged."""
    method.graphkit_form = "loop"  # type: ignore[attr-defined]
    return method


def lane_form(method: F) -> F:
    """Mark a method that emits the op for many lanes at once.

    It gets a number of leading axes, which broadcast, and then the operands as symbols with those.
    """
    method.graphkit_form = "lane"  # type: ignore[attr-defined]
    return method


class Form(NamedTuple):
    """A call of an op's loop form or lane form, on the op's own operands."""

    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: dict[str, Any]

    @classmethod
    def if_it_takes(
        cls,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        more: int = 0,
    ) -> Form | None:
        """None if the function lacks a keyword, or cannot take `more` arguments before these."""
        try:
            inspect.signature(function).bind(*[0] * more, *args, **kwargs)
        except TypeError:
            return None
        return cls(function, args, kwargs)


# An op may have a field, or inherit a member, that has one of these names and another meaning.
_FREE_NAMES = frozenset({"inductions", "elements", "run_conditions", "estimate_work", "contained"})


@dataclass_transform(
    eq_default=False,
    field_specifiers=(operand, operands, mixed, block, param),
)
class Op:
    """An operation. Subclasses declare fields, a result type, and `evaluate` or `lower`."""

    result: ClassVar[Any] = None
    """A pattern for the result's type. Without one, `infer` decides."""
    observable: ClassVar[bool] = False
    """Whether it acts on the outside world, so that it is never dropped or reordered."""
    idempotent: ClassVar[bool] = False
    """For an observable op: a repeat with the same operands adds nothing."""
    commutative: ClassVar[bool] = False
    """Whether its two operands can be swapped."""
    exclusive: ClassVar[bool] = False
    """Whether at most one of its blocks runs."""
    accepts_out: ClassVar[bool] = False
    """Whether `evaluate` takes `out=`, a C-ordered array of the result's type, or None."""
    sealed: ClassVar[bool] = False
    """Whether its blocks are already in their final form, so that lowering leaves them alone."""
    variadic_flows: ClassVar[bool] = False
    """Whether it stays valid when all the positions of one of its `flows` are removed."""

    fields: ClassVar[tuple[Field, ...]] = ()
    relations: ClassVar[tuple[Callable[..., Any], ...]] = ()
    has_writes: ClassVar[bool] = False
    inputs: ClassVar[tuple[Sym, ...]] = ()  # Set on each instance, as is `blocks`.
    blocks: ClassVar[tuple[Block, ...]] = ()
    _effects: ClassVar[Effects | None] = None
    _lowers_first: ClassVar[bool] = False  # Its `lower` overrides the `evaluate` that it inherits.
    _forms: ClassVar[dict[str, Callable[..., Any]]] = {}
    _plain: ClassVar[bool] = True
    _is_standard: ClassVar[bool] = True
    _types: ClassVar[dict[Any, Type] | None] = None

    def __init_subclass__(cls) -> None:
        set_apart(cls, Op)
        own = declared_fields(cls)
        for name in own.keys() & vars(Op).keys() - _FREE_NAMES:
            raise TypeError(f"{cls.__name__}.{name}: every op has a `{name}`; rename the field")
        _prefer_mixins(cls)
        inherited = {f.name: f for base in cls.__mro__[:0:-1] for f in getattr(base, "fields", ())}
        fields = tuple((inherited | own).values())
        if own or fields != cls.fields:
            cls.fields = fields
            cls.__match_args__ = tuple(field.name for field in fields)  # type: ignore[attr-defined,misc]
            cls.__init__ = initializer(cls.__name__, fields)  # type: ignore[method-assign]
        members = {name: x for base in cls.__mro__[::-1] for name, x in vars(base).items()}
        cls.relations = tuple(x for x in members.values() if hasattr(x, "relation"))
        cls.has_writes = any(field.writes for field in fields) or cls.effects is not Op.effects
        if hasattr(evaluate := vars(cls).get("evaluate"), "__code__"):
            cls.accepts_out &= "out" in evaluate.__code__.co_varnames  # type: ignore[union-attr]
        cls._forms, cls._is_standard = _forms_of(cls), cls.__module__.startswith("graphkit.")
        cls._plain = all(field.kind == "operand" for field in fields)
        cls._types = {} if cls._plain and cls.verify is Op.verify else None
        registry.register(cls)

    @classmethod
    def _leaves_meaning_to(cls, member: type[Any]) -> bool:
        """Whether this is a family whose `evaluate` does not apply to a certain subclass."""
        return False

    # ---- What a subclass may define ----

    def infer(self) -> Type | None:
        """The result type, from the operands' types and the parameters alone."""
        return None

    def verify(self) -> None:
        """Raise `VerificationError` for what the declared constraints cannot express."""

    evaluate: ClassVar[Callable[..., Any]]
    """Compute the result from a value for each operand field and a function for each block."""

    def lower(self) -> Any:
        """Emit other ops that do the same, and return their result."""
        return NotImplemented

    def simplify(self) -> Any:
        """Emit something simpler that does exactly the same and return it, or return None."""
        return None

    def flows(self) -> Sequence[Flow] | None:
        """How values pass through the blocks. None means that anything may go anywhere."""
        return None

    def controls(self) -> Sequence[Sym]:
        """The operands and block results that decide how often the blocks run."""
        return [*self.inputs, *(sym for block in self.blocks for sym in block.results)]

    def inductions(self) -> Sequence[Induction]:
        """Over which values its blocks run. Several for one block are a nest, outermost first.

        The block runs once for each, unless one of its results stops it early.
        """
        return ()

    def run_conditions(self) -> Sequence[Condition]:
        """The tests on which its blocks run."""
        return ()

    def elements(self) -> Sequence[Element]:
        """The only places that it touches in these operands. Any other may be touched anywhere."""
        return ()

    def contained(self) -> Sequence[Containment]:
        """The operands that it leaves in a container, whose type `holds_memory`."""
        return ()

    def stored(self) -> Sym | int | None:
        """What it is certain to put in every place that it writes, or in all of its new array."""
        return None

    def estimate_work(self, size: Callable[..., Any]) -> Work | None:
        """By default, one operation for each element of its largest operand or result.

        `size(*operands)` counts the elements of the largest, or with none those of the result, and
        `size(operand, axis=k)` is one length. A dynamic size is a formula, to add and multiply.
        """
        return None

    def always_runs(self) -> bool:
        """Whether every block is certain to run at least once."""
        return False

    def may_fail(self) -> bool:
        """Whether running it, blocks aside, can raise, so that it cannot be run just in case."""
        return True

    def effects(self) -> Effects:
        if self._effects is None:
            object.__setattr__(self, "_effects", self._declared_effects())
        return self._effects  # type: ignore[return-value]

    def _declared_effects(self) -> Effects:
        reads: list[Sym] = []
        writes: list[Sym] = []
        aliases: list[Sym] = []
        for field in self.fields:
            for sym in field.symbols(getattr(self, field.name)):
                if sym.type.mutable:
                    reads += (sym,) * field.reads
                    writes += (sym,) * field.writes
                    aliases += (sym,) * field.aliased
        return Effects(tuple(reads), tuple(writes), tuple(aliases))

    # ---- What follows from the declaration ----

    def _form(self, kind: str) -> Form | None:
        if kind not in self._forms:
            return None
        return Form(MethodType(self._forms[kind], self), self.arguments(lambda x: x), {})

    def _tied_axis(self, axis: int) -> tuple[Sym, int] | None:
        """For `tied_axis`, where `result` declares no shape."""
        return None

    @property
    def uses(self) -> tuple[Sym, ...]:
        """The operands, and what the blocks capture."""
        if not self.blocks:
            return self.inputs
        return self.inputs + tuple(sym for block in self.blocks for sym in block.captured)

    def repeats(self, block: Block) -> bool:
        """Whether one of this op's blocks may run more than once."""
        return any(f.repeats for f in self.fields if getattr(self, f.name) is block)

    def arguments(self, value_of: Callable[[Any], Any]) -> list[Any]:
        """What `evaluate` takes: `value_of` each operand and block, in the shape of the fields."""
        if self._plain:
            return [value_of(sym) for sym in self.inputs]
        return [
            value_of(value) if field.kind == "block" else field.map(value_of, value)
            for field in self.fields
            for value in [getattr(self, field.name)]
            if field.kind != "param"
        ]

    def replace(self, **changes: Any) -> Self:
        return type(self)(**{f.name: getattr(self, f.name) for f in self.fields} | changes)

    def map_inputs(self, function: Callable[[Sym], Any]) -> Self:
        """The same op with `function` applied to each operand, in order."""
        if not self.inputs:
            return self
        if self._plain:
            if len(inputs := self.inputs) == 2:  # The commonest case, without the cost of `*`.
                return type(self)(function(inputs[0]), function(inputs[1]))  # type: ignore[call-arg]
            return type(self)(*map(function, inputs))
        return type(self)(*[f.map(function, getattr(self, f.name)) for f in self.fields])

    def with_inputs(self, inputs: Iterable[Any]) -> Self:
        remaining = iter(inputs)
        return self.map_inputs(lambda _: next(remaining))

    def without_inputs(self, positions: Container[int | None]) -> Self:
        """The same op without the variadic operands at these positions of `inputs`."""
        numbered = self.with_inputs(range(len(self.inputs)))
        return self.replace(
            **{
                f.name: [self.inputs[at] for at in getattr(numbered, f.name) if at not in positions]
                for f in self.fields
                if f.kind == "variadic"
            }
        )

    def with_blocks(self, blocks: Iterable[Block]) -> Self:
        return self.replace(**dict(zip((f.name for f in self.fields if f.kind == "block"), blocks)))

    def key(self) -> tuple[Any, ...]:
        """Equal for ops of one class on the same symbols, with parameters of the same bits."""
        if self._plain:
            return (type(self), self.inputs)
        return (type(self), *[exact_key(getattr(self, field.name)) for field in self.fields])

    def __eq__(self, other: object) -> bool:
        # Equal hashes first, so that `==` never meets two different symbols.
        return isinstance(other, Op) and hash(self) == hash(other) and self.key() == other.key()

    def __hash__(self) -> int:
        return hash(self.key())

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"ops are immutable; use op.replace({name}=...)")

    def __repr__(self) -> str:
        values = ", ".join(brief_repr(getattr(self, field.name)) for field in self.fields)
        return f"{type(self).__name__}({values})"


def _forms_of(cls: type[Op]) -> dict[str, Callable[..., Any]]:
    """An op with a meaning of its own has none from the op that it extends."""
    members = (
        x for base in cls.__mro__[::-1] if not is_likeness(base) for x in vars(base).values()
    )
    marked = (x for x in members if isinstance(x, FunctionType) and "graphkit_form" in vars(x))
    forms: dict[str, Callable[..., Any]] = {vars(x)["graphkit_form"]: x for x in marked}
    if forms and any(field.kind == "block" for field in cls.fields):
        raise TypeError(f"{cls.__name__} has a block, so it can have no form; define lower")
    return forms


def _prefer_mixins(cls: type) -> None:
    """Keep a standard op's answer from hiding a member of a class that comes later in the bases."""
    for name in _FREE_NAMES:
        members = [vars(base)[name] for base in cls.__mro__ if name in vars(base)]
        foreign = [x for x in members if not _is_ours(x)]
        if foreign and foreign[0] is not members[0]:
            setattr(cls, name, foreign[0])


def _is_ours(member: Any) -> bool:
    return str(getattr(member, "__module__", "")).startswith("graphkit.")


def is_standard(op: Op) -> bool:
    """A user's subclass may mean something else than the op that it is built on."""
    return op._is_standard


class Input(Op):
    """The definition of a block's input, which is not a statement."""


INPUT = Input()
