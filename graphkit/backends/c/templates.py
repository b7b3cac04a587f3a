"""The C for each ufunc, by the kind of its operands."""

_SAME_NAME = "exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh cbrt hypot"
# The functions of the C library that round as they please, by the name of their ufunc.
TRANSCENDENTALS = (
    {name: name for name in _SAME_NAME.split()}
    | {f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")}
    | {"power": "pow", "erf": "erf", "erfc": "erfc"}
)
# These have no vector forms. `lgamma` would set a global variable.
_SCALAR_ONLY = {
    "lgamma": "lgamma_r({0}, &(int){{0}})",
    "gamma": "__builtin_tgamma({0})",
    "math.remainder": "__builtin_remainder({0}, {1})",
    "nextafter": "__builtin_nextafter{f}({0}, {1})",
    "ldexp": "__builtin_ldexp{f}({0}, {1} > 9999 ? 9999 : {1} < -9999 ? -9999 : {1})",
    "logaddexp": "gk_logaddexp({0}, {1})",
}
_ANY_KIND = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "negative": "-{0}",
    "positive": "{0}",
    "conjugate": "{0}",
    "square": "{0} * {0}",
    "logical_and": "({0} != 0) & ({1} != 0)",
    "logical_or": "({0} != 0) | ({1} != 0)",
    "logical_xor": "({0} != 0) ^ ({1} != 0)",
    "logical_not": "{0} == 0",
    # With the NaN tested apart, the rest is one instruction and not a branch on the data.
    "maximum": "{0} != {0} ? {0} : {0} > {1} ? {0} : {1}",
    "minimum": "{0} != {0} ? {0} : {0} < {1} ? {0} : {1}",
    "fmax": "{1} != {1} ? {0} : {0} > {1} ? {0} : {1}",
    "fmin": "{1} != {1} ? {0} : {0} < {1} ? {0} : {1}",
    "sign": "{0} != {0} ? {0} : ({0} > 0) - ({0} < 0)",
    "isnan": "{0} != {0}",
    "isinf": "__builtin_fabs({0}) == __builtin_inf()",
    "isfinite": "__builtin_fabs({0}) < __builtin_inf()",
}
_INTEGER = _ANY_KIND | {
    "bitwise_and": "{0} & {1}",
    "bitwise_or": "{0} | {1}",
    "bitwise_xor": "{0} ^ {1}",
    "invert": "~{0}",
    "absolute": "{0} < 0 ? -{0} : {0}",
    "floor_divide": "gk_floordiv_{kind}({0}, {1})",
    "remainder": "gk_mod_{kind}({0}, {1})",
    "fmod": "gk_fmod_{kind}({0}, {1})",
    "power": "gk_power({0}, {1})",
    "gcd": "gk_gcd({0} < 0 ? -(u64){0} : {0}, {1} < 0 ? -(u64){1} : {1})",
    "bitwise_count": "__builtin_popcountll({0} < 0 ? -(u64){0} : {0})",
    "left_shift": "(u64){1} < {bits} ? (u64){0} << ({1} & 63) : 0",
    "right_shift": "(u64){1} < {bits} ? {0} >> ({1} & ({bits} - 1)) : ({T})-({0} < 0)",
    **dict.fromkeys(("floor", "ceil", "trunc"), "{0}"),
}
_FLOAT = _ANY_KIND | {
    "divide": "{0} / {1}",
    "reciprocal": "1 / {0}",
    "floor_divide": "gk_floordiv_{T}({0}, {1})",
    "remainder": "gk_mod_{T}({0}, {1})",
    "absolute": "__builtin_fabs{f}({0})",
    **dict.fromkeys(("degrees", "rad2deg"), "{0} * (({T})180 / ({T})GK_PI)"),
    **dict.fromkeys(("radians", "deg2rad"), "{0} * (({T})GK_PI / ({T})180)"),
    "heaviside": "{0} != {0} ? {0} : {0} == 0 ? {1} : {0} > 0",
    **_SCALAR_ONLY,
    "signbit": "__builtin_copysign{f}(1, {0}) < 0",
    **{x: f"__builtin_{x}{{f}}({{0}})" for x in ("sqrt", "fabs", "floor", "ceil", "trunc", "rint")},
    **{x: f"__builtin_{x}{{f}}({{0}}, {{1}})" for x in ("fmod", "copysign")},
    **{name: f"{function}{{f}}({{all}})" for name, function in TRANSCENDENTALS.items()},
}
_BOOLEAN = _INTEGER | {"add": "{0} | {1}", "invert": "!{0}"}
TEMPLATES = {"b": _BOOLEAN, "i": _INTEGER, "u": _INTEGER, "f": _FLOAT}

# The ufuncs of `scipy.special` that the C library has, on doubles.
SPECIAL = {
    "erf": "erf({0})",
    "erfc": "erfc({0})",
    "expit": "1 / (1 + exp(-{0}))",
    "gammaln": "gk_gammaln({0})",
    "ndtr": "erfc({0} * -0.7071067811865476) / 2",
    "xlogy": "({0} == 0) & ({1} == {1}) ? 0 : {0} * log({1})",
}

# When arithmetic on Python ints stays within 64 bits. Sums use bit tests, which vectorize.
FITS = {
    "add": "(({0} ^ ({0} + {1})) & ({1} ^ ({0} + {1}))) >= 0",
    "subtract": "(({0} ^ {1}) & ({0} ^ ({0} - {1}))) >= 0",
    "multiply": "gk_product_fits({0}, {1})",
    "negative": "{0} != GK_MIN_I64",
    "absolute": "{0} != GK_MIN_I64",
    "floor_divide": "{0} != GK_MIN_I64 || {1} != -1",
    "power": "{1} < 0 || gk_power_fits({0}, {1})",
    "left_shift": "(u64){1} <= (u64)__builtin_clrsbll({0}) || !{0} || {1} < 0",
}
# The processor's overflow flag is quicker, but vector registers have none.
FITS_BY_FLAGS = FITS | {"add": "gk_sum_fits({0}, {1})", "subtract": "gk_difference_fits({0}, {1})"}
