"""The standard ops, and the functions that emit them."""

# ruff: noqa: I001
# fmt: off
from graphkit.ops.dispatch import composites as composites
from graphkit.ops import containers as containers
from graphkit.ops import held as held
from graphkit.ops import loop_level as loop_level  # So that a text can name its ops.
from graphkit.ops.dispatch import methods as methods
from graphkit.ops import strips as strips
from graphkit.ops import varying as varying
from graphkit.ir.core import (
    ArrayConst, Check, Const, Copy, Dim, MakeTuple, Project, Raise, ShapeCast, Sized, Undefined,
)
from graphkit.ir.subprograms import Define, Function, Invoke, Prototype
from graphkit.ops.calls import Call, CallInPlace, Invocation
from graphkit.ops.dispatch.general_calls import call
from graphkit.ops.casts import Cast, as_array, as_scalar, cast
from graphkit.ops.control import (
    For, If, Loop, Versioned, While, cond, for_loop, versioned, while_loop,
)
from graphkit.ops.creation import (
    Arange, Creation, Empty, FromItems, Full, Zeros, arange, array, copy, empty, empty_like, full,
    full_like, ones, ones_like, zeros, zeros_like,
)
from graphkit.ops.diagonal import Diagonal
from graphkit.ops.dispatch.routing import add_n, apply, mul_n
from graphkit.ops.draws import Draw, draw
from graphkit.ops.elementwise import (
    AddN, ApplyUfunc, Binary, Clip, Elementwise, MulN, Ufunc, Unary, Variadic, Where, clip, where,
)
from graphkit.ops.fused import Fused, SumOfProducts
from graphkit.ops.indexing import (
    Assign, ElementAccess, Gather, Load, Scatter, ScatterAt, Store, Subscript, assign, load, store,
)
from graphkit.ops.lanes import (
    Contract, Disjoint, FromParts, MathEach, ScatterEach, Strided, Writeable,
)
from graphkit.ops.loop_level import Comment, IndexValue, Local, ZeroOut, loop_over_dims
from graphkit.ops.outside import Format, Opaque, Print
from graphkit.ops.products import Dot, MatMul, dot, matmul
from graphkit.ops.reductions import (
    AllTrue, AnyTrue, ArgMax, ArgMin, ArgReduction, Max, Mean, Min, Prod, Reduction, Scan, Sum,
    reduce, scan,
)
from graphkit.ops.scalars import (
    Extremum, MakeComplex, MathCall, Not, Round, ScalarMax, ScalarMin, scalar_max, scalar_min,
)
from graphkit.ops.subviews import (
    ExtractSlice, InsertSlice, Subview, extract_slice, insert_slice, subview,
)
from graphkit.ops.ufuncs import (
    Abs, Add, Arccos, Arccosh, Arcsin, Arcsinh, Arctan, Arctan2, Arctanh, BitAnd, BitOr, BitXor,
    BitwiseCount, Cbrt, Ceil, Compare, Conjugate, Copysign, Cos, Cosh, Deg2rad, Degrees, Div,
    Division, Equal, Exp, Exp2, Expm1, Fabs, FloatPower, Floor, FloorDiv, Fmax, Fmin, Fmod, Gcd,
    Greater, GreaterEqual, Heaviside, Hypot, Invert, IsFinite, IsInf, IsNan, Lcm, Ldexp, LeftShift,
    Less, LessEqual, Log, Log10, Log1p, Log2, Logaddexp, Logaddexp2, LogicalAnd, LogicalNot,
    LogicalOr, LogicalXor, Maximum, Minimum, Mod, Mul, Neg, Nextafter, NotEqual, Pos, Pow, Rad2deg,
    Radians, Reciprocal, RightShift, Rint, Shift, Sign, Signbit, Sin, Sinh, Spacing, Sqrt, Square,
    Sub, Tan, Tanh, Trunc,
)
from graphkit.ops.views import (
    BroadcastTo, Part, Ravel, Reshape, Transpose, View, broadcast_to, ravel, reshape, transpose,
)

__all__ = [
    "Abs", "Add", "AddN", "AllTrue", "AnyTrue", "ApplyUfunc", "Arange", "Arccos", "Arccosh",
    "Arcsin", "Arcsinh", "Arctan", "Arctan2", "Arctanh", "ArgMax", "ArgMin", "ArgReduction",
    "ArrayConst", "Assign", "Binary", "BitAnd", "BitOr", "BitXor", "BitwiseCount", "BroadcastTo",
    "Call", "CallInPlace", "Cast", "Cbrt", "Ceil", "Check", "Clip", "Comment", "Compare",
    "Conjugate", "Const", "Contract", "Copy", "Copysign", "Cos", "Cosh", "Creation", "Define",
    "Deg2rad", "Degrees", "Diagonal", "Dim", "Disjoint", "Div", "Division", "Dot", "Draw",
    "ElementAccess", "Elementwise", "Empty", "Equal", "Exp", "Exp2", "Expm1", "ExtractSlice",
    "Extremum", "Fabs", "FloatPower", "Floor", "FloorDiv", "Fmax", "Fmin", "Fmod", "For", "Format",
    "FromItems", "FromParts", "Full", "Function", "Fused", "Gather", "Gcd", "Greater",
    "GreaterEqual", "Heaviside", "Hypot", "If", "IndexValue", "InsertSlice", "Invert", "Invocation",
    "Invoke", "IsFinite", "IsInf", "IsNan", "Lcm", "Ldexp", "LeftShift", "Less", "LessEqual",
    "Load", "Local", "Log", "Log1p", "Log2", "Log10", "Logaddexp", "Logaddexp2", "LogicalAnd",
    "LogicalNot", "LogicalOr", "LogicalXor", "Loop", "MakeComplex", "MakeTuple", "MatMul",
    "MathCall", "MathEach", "Max", "Maximum", "Mean", "Min", "Minimum", "Mod", "Mul", "MulN", "Neg",
    "Nextafter", "Not", "NotEqual", "Opaque", "Part", "Pos", "Pow", "Print", "Prod", "Project",
    "Prototype", "Rad2deg", "Radians", "Raise", "Ravel", "Reciprocal", "Reduction", "Reshape",
    "RightShift", "Rint", "Round", "ScalarMax", "ScalarMin", "Scan", "Scatter", "ScatterAt",
    "ScatterEach", "ShapeCast", "Shift", "Sign", "Signbit", "Sin", "Sinh", "Sized", "Spacing",
    "Sqrt", "Square", "Store", "Strided", "Sub", "Subscript", "Subview", "Sum", "SumOfProducts",
    "Tan", "Tanh", "Transpose", "Trunc", "Ufunc", "Unary", "Undefined", "Variadic", "Versioned",
    "View", "Where", "While", "Writeable", "ZeroOut", "Zeros", "add_n", "apply", "arange", "array",
    "as_array", "as_scalar", "assign", "broadcast_to", "call", "cast", "clip", "cond", "containers",
    "copy", "dot", "draw", "empty", "empty_like", "extract_slice", "for_loop", "full", "full_like",
    "insert_slice", "load", "loop_over_dims", "matmul", "mul_n", "ones", "ones_like", "ravel",
    "reduce", "reshape", "scalar_max", "scalar_min", "scan", "store", "subview", "transpose",
    "versioned", "where", "while_loop", "zeros", "zeros_like",
]
