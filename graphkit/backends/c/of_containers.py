"""C for the simple ops on containers, strings and alternatives. containers.h has their memory."""

from __future__ import annotations

from typing import Any

from graphkit.backends.c.crossings import CrossingPrinter
from graphkit.backends.c.expressions import NO_MEMORY, c_type
from graphkit.backends.c.ownership import Foreign, Layout, Value
from graphkit.backends.c.words import key_words, owner_words, row_layout
from graphkit.ir import ConstraintError, Op, Scalar, Sym, Type, constant
from graphkit.ops import containers as c
from graphkit.ops.containers.alternatives import option_for
from graphkit.ops.containers.container_types import parts_of_type
from graphkit.transformers.native.storage import parts_held, shared_part, width_of

_NO_VALUE = "a value is used where it does not exist"


class ContainerPrinter(CrossingPrinter):
    def on_containers(self, sym: Sym, op: Op) -> None:
        first = op.inputs[0].type if op.inputs else None
        if isinstance(op, c.MakeCollection):
            self._make(sym, op)
        elif isinstance(op, c.MakeNone | c.Widen | c.Narrow | c.Is | c.Promote):
            self._on_alternatives(sym, op)
        elif not isinstance(first, c.Collection):
            self._on_text(sym, op)
        elif isinstance(op, c.Identical):
            self.define(sym, " == ".join(map(self._rows, op.inputs)))
        elif isinstance(op, c.Clear):
            self.line(f"gk_clear({self._rows(op.container)});")
        elif isinstance(first, c.DictType | c.SetType):
            self._on_table(sym, op, first, self._rows(op.inputs[0]))
        else:
            self._on_sequence(sym, op, first, self._rows(op.inputs[0]))

    def _rows(self, container: Sym) -> str:
        value = self.get(container)
        assert isinstance(value, Foreign)
        if not isinstance(container.op, c.MakeCollection):  # It is 0 if it is `Undefined`.
            self.require(value.owner, ConstraintError, _NO_VALUE)
        return f"((gk_rows *){value.owner})"

    def _new(self, sym: Sym) -> str:
        width, is_table, owners, *_ = row_layout(sym.type)
        owner = self.owner(f"gk_new_rows({width}, {owners}u, {int(is_table)})")
        self.require(owner, MemoryError, NO_MEMORY)
        self.bind(sym, Foreign(owner), holds=True)
        return f"((gk_rows *){owner})"

    def _make(self, sym: Sym, op: c.MakeCollection) -> None:
        rows, count = self._new(sym), len(parts_of_type(op.type))
        for items in zip(*[iter(op.items)] * count) if count else [()]:
            if isinstance(op.type, c.DictType | c.SetType):
                self._put(op.type, rows, *items)
            else:
                self._append(op.type, rows, items)

    # ---- Rows ----

    def _row(self, value: str) -> str:
        return self.declare("row", "gk_word *", value)

    def _new_row(self, value: str) -> str:
        self.require(row := self._row(value), MemoryError, NO_MEMORY)
        return row

    def _write(self, row: str, start: int, item: Sym, replaces: bool = False) -> int:
        """Gives the word after the item. What it `replaces` may hold it, so is released last."""
        owners = [at for at, is_owner in enumerate(owner_words(item.type), start) if is_owner]
        old = [self.declare("old", "void *", f"{row}[{at}].p") for at in owners if replaces]
        for at, (field, text) in enumerate(self.held_words(item.type, self.get(item)), start):
            self.line(f"{row}[{at}].{field} = {text};")
        for owner in old:
            self.line(f"gk_release(&{owner});")
        return start + width_of(item.type)

    def _read(self, sym: Sym, row: str, start: int = 0, holds: bool = True) -> None:
        self.bind(sym, self.from_words(sym.type, row, start, sym.name, holds), holds=True)

    # ---- Lists, deques and records ----

    def _on_sequence(self, sym: Sym, op: Op, type: Any, rows: str) -> None:
        width, count = row_layout(type).width, f"{rows}->count"
        match op:
            case c.Length():
                self.define(sym, count)
            case c.Append(_, item, left):
                self._append(type, rows, [item], left)
            case c.InsertItem(_, at, item):
                if getattr(type, "maxlen", None) is not None:
                    self.require(
                        f"{count} < {type.maxlen}", IndexError, "deque already at its maximum size"
                    )
                position = f"gk_slice_bound({self.value(at)}, {count}, 0)"
                self._write(self._new_row(f"gk_open({rows}, {width}, {position})"), 0, item)
            case c.GetField() | c.SetField():
                start = sum(map(width_of, type.items[: op.position]))
                self._access(sym, op, rows, self._row(f"{rows}->first"), start)
            case c.GetItem(_, at) | c.SetItem(_, at) | c.PopItem(_, at):
                position = self._position(at, count)
                self._access(sym, op, rows, self._row(f"{rows}->first + {position} * {width}"))
                if isinstance(op, c.PopItem):
                    self.line(f"gk_close({rows}, {width}, {position});")

    def _position(self, at: Sym, count: str) -> str:
        if constant(at) != -1:
            return self.position("at", at, count)
        self.require(count, IndexError, "there is no last item")
        return self.declare("at", "i64", f"{count} - 1")

    def _access(self, sym: Sym, op: Op, rows: str, row: str, start: int = 0) -> None:
        if isinstance(op, c.SetItem | c.SetField):
            self.line(f"{rows}->changed |= GK_GROWN;")
            self._write(row, start, op.value, replaces=True)
        else:
            self._read(sym, row, start, holds=not isinstance(op, c.PopItem))

    def _append(self, type: Any, rows: str, items: Any, left: bool = False) -> None:
        width, start = row_layout(type).width, 0
        row = self._new_row(f"gk_open({rows}, {width}, 0)" if left else f"gk_push({rows}, {width})")
        for item in items:
            start = self._write(row, start, item)
        if getattr(type, "maxlen", None) is not None:
            with self.braces(f"if ({rows}->count > {type.maxlen})"):
                self.line(
                    f"gk_let_go_of_row({rows}, {rows}->first + {type.maxlen * left * width});"
                )
                self.line(f"gk_close({rows}, {width}, {type.maxlen * left});")

    # ---- Dicts and sets ----

    def _on_table(self, sym: Sym, op: Op, type: Any, rows: str) -> None:
        width, values = row_layout(type).width, 1 + width_of(parts_of_type(type)[0])
        match op:
            case c.Length():
                self.define(sym, f"{rows}->live")
            case c.Contains(_, key):
                self.define(sym, f"{self._find(type, rows, key)[0]} != 0")
            case c.Append() | c.SetItem():
                self._put(type, rows, *op.inputs[1:])
            case c.GetItem(_, key) | c.PopItem(_, key):
                row, _ = self._find(type, rows, key)
                self.require(row, KeyError, "the key is not there")
                self._read(sym, row, values)
                if isinstance(op, c.PopItem):
                    self.line(f"gk_remove({rows}, {width}, {row});")
            case c.EndKey(_, last):
                self.require(f"{rows}->live", KeyError, "dictionary is empty")
                self._read(
                    sym, self._row(f"{rows}->first + ({rows}->count - 1) * {width * last}"), 1
                )
            case c.Listed(_, part):
                self._list(sym, rows, width, values if part == "values" else 1)

    def _find(self, type: Type, rows: str, key: Sym) -> tuple[str, str]:
        """The row that has a key, which is 0 if none does, and the key's hash."""
        given = [text for _, text in self.words(key.type, self.get(key))]
        mixed, tests = "0", []
        row = self._row("0")
        for (own, is_text), (at, _) in zip(
            key_words(key.type), key_words(parts_of_type(type)[0], 1)
        ):
            if is_text:
                text = f"{given[own]}, {given[own + 1]}"
                mixed = f"gk_mix_text({mixed}, {text})"
                tests.append(f"gk_same_text({text}, {row}[{at}].p, {row}[{at + 1}].i)")
            else:
                mixed = f"gk_mix({mixed}, (i64){given[own]})"
                tests.append(f"{row}[{at}].i == (i64){given[own]}")
        hash = self.declare("hash", "u64", f"GK_HASH({mixed})")
        slot, width = self.declare("slot", "u64", hash), row_layout(type).width
        is_equal = " && ".join(tests) or 1
        self.line(f"while (({row} = gk_probe({rows}, {width}, {hash}, &{slot})) && !({is_equal}));")
        return row, hash

    def _put(self, type: Type, rows: str, key: Sym, value: Sym | None = None) -> None:
        row, hash = self._find(type, rows, key)
        with self.braces(f"if (!{row})"):
            new = self._new_row(f"gk_add({rows}, {row_layout(type).width}, {hash})")
            start = self._write(new, 1, key)
            if value is not None:
                self._write(new, start, value)
        if value is not None:
            with self.braces("else"):
                self.line(f"{rows}->changed |= GK_GROWN;")
                self._write(row, start, value, replaces=True)

    def _list(self, sym: Sym, rows: str, width: int, start: int) -> None:
        found, owners = self._new(sym), owner_words(parts_of_type(sym.type)[0])
        self.require(f"gk_reserve({found}, {rows}->live, 0)", MemoryError, NO_MEMORY)
        row = self.name("row", "gk_word *")
        with self.braces(
            f"for (gk_word *{row} = {rows}->first; {found}->count < {rows}->live; {row} += {width})"
        ):
            self.line(f"if (!{row}->u) continue;")
            new = self._row(f"gk_push({found}, {row_layout(sym.type).width})")
            for at, is_owner in enumerate(owners):
                self.line(f"{new}[{at}] = {row}[{start + at}];")
                if is_owner:
                    self.line(f"gk_hold({new}[{at}].p);")

    # ---- Strings ----

    def _on_text(self, sym: Sym, op: Op) -> None:
        if isinstance(op, c.TextConst):
            codes = op.value if isinstance(op.value, bytes) else map(ord, op.value)
            pointer = self.name("text", "u32 *")
            self.line(f"static u32 {pointer}[] = {{{', '.join([*map(str, codes), '0'])}}};")
            return self.bind(sym, Layout(pointer, (str(len(op.value)),), ("1",)))
        text = self.arrays[op.inputs[1] if isinstance(op, c.CompareTexts) else op.inputs[0]]
        size = text.sizes[0]
        match op:
            case c.Length():
                self.define(sym, size)
            case c.CodePoint():
                self.require(f"{size} == 1", TypeError, "ord() expected a character")
                self.define(sym, f"*{text.pointer}")
            case c.GetItem(_, at) if isinstance(sym.type, Scalar):
                self.define(sym, f"{text.pointer}[{self.position('at', at, size)}]")
            case c.GetItem(_, at):
                self._part(sym, text, self.position("at", at, size), "1")
            case c.Substring(_, start, stop):
                first, last = (
                    self.declare("at", "i64", f"gk_slice_bound({self.value(x)}, {size}, 0)")
                    for x in (start, stop)
                )
                self._part(
                    sym, text, first, self.declare("size", "i64", f"gk_trips({first}, {last}, 1)")
                )
            case c.CompareTexts(relation, a, _):
                both = ", ".join(f"{x.pointer}, {x.sizes[0]}" for x in (self.arrays[a], text))
                is_equality = relation in ("==", "!=")
                compare = "!gk_same_text" if is_equality else "gk_compare_texts"
                self.define(sym, f"{compare}({both}) {relation} 0")
        return None

    def _part(self, sym: Sym, text: Layout, start: str, size: str) -> None:
        pointer = self.declare(sym.name, "u32 *", f"{text.pointer} + {start}")
        self.bind(sym, Layout(pointer, (size,), ("1",), text.owner))

    # ---- Alternatives ----

    def _on_alternatives(self, sym: Sym, op: Op) -> None:
        if isinstance(op, c.MakeNone):
            return self.bind(sym, [])
        given, value = op.inputs[0].type, self.get(op.inputs[0])
        if isinstance(op, c.Widen):
            is_named = isinstance(op.type, c.NamedTupleType)
            return self.bind(sym, value if is_named else self._either(op.type, given, value))
        if isinstance(given, c.NamedTupleType):
            return self.bind(sym, value)
        assert isinstance(given, c.Either) and isinstance(value, list)
        tests = {option: f"{value[0]} == {tag}" for tag, option in enumerate(given.options)}
        if isinstance(op, c.Is):
            return self.define(sym, tests[op.option])
        if isinstance(op, c.Promote):
            *others, last = (f"({c_type(op.to)}){_number(given, value, x)}" for x in given.options)
            picks = (
                f"{test} ? {text} : " for test, text in zip(tests.values(), others) if text != last
            )
            return self.define(sym, "".join(picks) + last)
        if isinstance(sym.type, Scalar):
            return self.define(sym, _number(given, value, sym.type))
        self.require(tests[sym.type], ConstraintError, _NO_VALUE)
        return self.bind(sym, _part_for(given, value, sym.type))

    def _either(self, either: Type, type: Type, value: Value) -> Value:
        tag = option_for(either, type)
        own = shared_part(parts_of_type(either)[tag])
        if isinstance(own, Scalar):
            value = self.temporary(own, str(value))
        parts = (parts_held(either) or ())[1:]
        return [str(tag), *(value if part is own else self.nothing(part) for part in parts)]


def _part_for(either: Type, value: list[Value], option: Type) -> Value:
    return value[(parts_held(either) or ()).index(shared_part(option), 1)]


def _number(either: Type, value: list[Value], option: Type) -> str:
    """The value of a scalar option. Only the largest unsigned ones are not held as they are."""
    return f"{'(u64)' * (c_type(option) == 'u64')}{_part_for(either, value, option)}"
