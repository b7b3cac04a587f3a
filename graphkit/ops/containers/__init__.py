"""Lists, deques, dicts, sets, records and strings that are known only at run time.

In the interpreter and in NumPy kernels each is the Python object itself.
"""

# ruff: noqa: I001
# fmt: off
from graphkit.ir.types import Text
from graphkit.ops.containers.container_types import (
    Bytes, Collection, DequeType, DictType, Either, ListType, NamedTupleType, Nothing, RecordType,
    SetType,
)
from graphkit.ops.containers.access import (
    Append, Clear, ContainerOp, Contains, EndKey, GetField, GetItem, Identical, InsertItem, Length,
    Listed, MakeCollection, PopItem, SetField, SetItem,
)
from graphkit.ops.containers.alternatives import Is, MakeNone, Narrow, Promote, Widen
from graphkit.ops.containers.texts import CodePoint, CompareTexts, Substring, TextConst
from graphkit.ops.containers.routines import Routine
from graphkit.ops.containers.to_arrays import AppendColumns, ArrayOfItems, JoinItems
from graphkit.ops.containers import heap_forms as heap_forms
from graphkit.ops.containers import sequence_forms as sequence_forms
from graphkit.ops.containers import text_forms as text_forms

__all__ = [
    "Append", "AppendColumns", "ArrayOfItems", "Bytes", "Clear", "CodePoint", "Collection",
    "CompareTexts", "ContainerOp", "Contains", "DequeType", "DictType", "Either", "EndKey",
    "GetField", "GetItem", "Identical", "InsertItem", "Is", "JoinItems", "Length", "ListType",
    "Listed", "MakeCollection", "MakeNone", "NamedTupleType", "Narrow", "Nothing", "PopItem",
    "Promote", "RecordType", "Routine", "SetField", "SetItem", "SetType", "Substring", "Text",
    "TextConst", "Widen",
]
