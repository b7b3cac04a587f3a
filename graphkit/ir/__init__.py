"""The IR: types, symbols, ops, blocks and programs, and how to build, check and run them."""

from graphkit.ir.aliases import Aliases, Footprint, History, Roots, overlap
from graphkit.ir.behaviour import methods
from graphkit.ir.blocks import Block
from graphkit.ir.builder import as_sym, dim, emit, unpack
from graphkit.ir.constraints import AllOf, AnyOf, AnyType, ArrayOf, Constraint, SameValue, Var
from graphkit.ir.controllers import controller
from graphkit.ir.conversions import convert
from graphkit.ir.copying import extract, inline
from graphkit.ir.core import constant
from graphkit.ir.errors import (
    ConstraintError,
    GraphkitError,
    GuardError,
    Location,
    PassError,
    UnsupportedError,
    VerificationError,
)
from graphkit.ir.fields import (
    Indices,
    Operand,
    Operands,
    OptionalOperand,
    block,
    mixed,
    operand,
    operands,
    param,
    require,
)
from graphkit.ir.implementations import implements
from graphkit.ir.interpreter import interpret
from graphkit.ir.op import (
    Condition,
    Containment,
    Effects,
    Element,
    Flow,
    Induction,
    Op,
    Work,
    lane_form,
    loop_form,
)
from graphkit.ir.program import Program
from graphkit.ir.symbol import Metadata, Sym, Value
from graphkit.ir.tracing import trace, trace_block
from graphkit.ir.types import (
    Array,
    DType,
    NDArray,
    Scalar,
    Shape,
    TupleType,
    Type,
    bool_,
    c64,
    c128,
    f16,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
    index,
    pybool,
    pycomplex,
    pyfloat,
    scalar_type,
    type_of,
    u8,
    u16,
    u32,
    u64,
    unit,
)
from graphkit.ir.verifier import verify
