/* What generated code needs. It includes no system header, since those slow the compiler down.
 * Compile with -fwrapv. Every helper is defined for all arguments. */

typedef __INT8_TYPE__ i8;
typedef __INT16_TYPE__ i16;
typedef __INT32_TYPE__ i32;
typedef __INT64_TYPE__ i64;
typedef __UINT8_TYPE__ u8;
typedef __UINT16_TYPE__ u16;
typedef __UINT32_TYPE__ u32;
typedef __UINT64_TYPE__ u64;
typedef __int128 i128;
typedef unsigned __int128 u128;
typedef float f32;
typedef double f64;
typedef _Complex double c128;

#define GK_INLINE static inline __attribute__((always_inline, unused))
#define GK_MIN_I64 (-__INT64_MAX__ - 1)

/* ---- Calls between Python, the runtime and generated code ---- */

typedef union { i64 i; u64 u; f64 f; c128 c; void *p; } gk_slot;
typedef struct gk_context gk_context;

/* A region, or the iterations of one loop from `first` up to `last`. Not zero means failure. */
typedef int gk_task(gk_context *, const gk_slot *in, i64 first, i64 last, gk_slot *out);

#define GK_MAX_CHUNKS 256
#define GK_CHUNK_COST 16384.0 /* Operations that make a chunk worth its call. */

struct gk_context {
    /* Not zero if the caller should stop: on Ctrl-C, or when another thread has failed. */
    int (*poll)(gk_context *);
    /* Record which check failed, with two numbers for its message. */
    int (*fail)(gk_context *, i64 check, i64 a, i64 b);
    /* Run a loop in chunks, each of which leaves `width` slots in `out`. Gives their count or -1. */
    i64 (*spread)(gk_context *, gk_task *, const gk_slot *in, i64 first, i64 last, f64 cost,
                  gk_slot *out, i64 width);
    /* Wait until this thread may hold so many bytes of temporaries. Not zero if it should stop. */
    int (*make_room)(gk_context *, f64 bytes);
    /* Have Python run a part of the region on `count` slots. Not zero if it has raised. */
    int (*call_back)(gk_context *, i64 part, const gk_slot *in, i64 count, gk_slot *out);
    /* Where this thread notes which line it is at, for a profile. */
    volatile i64 *(*marker)(gk_context *);
};

#define GK_REQUIRE(ok, check, a, b) \
    if (__builtin_expect(!(ok), 0)) return context->fail(context, check, a, b), 1

/* Loops pay for their iterations, and poll when the fuel runs out. */
#define GK_FUEL (1 << 19)
#define GK_STRIP (1 << 16)
#define GK_SPEND(count) \
    if (__builtin_expect((fuel -= (count)) < 0, 0) && (fuel = GK_FUEL, context->poll(context))) \
        return 1

/* ---- Loops, indices and memory ---- */

GK_INLINE i64 gk_trips(i64 start, i64 stop, i64 step) {
    if (!step || (step > 0 ? start >= stop : start <= stop)) return 0;
    u64 span = step > 0 ? (u64)stop - start : (u64)start - stop;
    u64 count = (span - 1) / (step > 0 ? (u64)step : -(u64)step) + 1;
    return count > __INT64_MAX__ ? __INT64_MAX__ : (i64)count;
}

GK_INLINE i64 gk_strip_end(i64 first, i64 last) {
    return (u64)last - first > GK_STRIP ? first + GK_STRIP : last;
}

/* As `spread`. Work for just one chunk gets a plain call, since it may be deep in other loops. */
GK_INLINE i64 gk_spread(gk_context *context, gk_task *task, const gk_slot *in, i64 first, i64 last,
                        f64 cost, gk_slot *out, i64 width) {
    if (first >= last) return 0;
    u64 count = (u64)last - first;
    if (count == 1 || count * cost < 2 * GK_CHUNK_COST)
        return task(context, in, first, last, out) ? -1 : 1;
    return context->spread(context, task, in, first, last, cost, out, width);
}

GK_INLINE i64 gk_slice_bound(i64 bound, i64 size, int backward) {
    if (bound < 0) bound += size;
    return bound < 0 ? -backward : bound >= size ? size - backward : bound;
}

/* With the new one, the caller will be holding `held` arrays. */
GK_INLINE void *gk_allocate(gk_context *context, int held, f64 estimate, u64 bytes) {
    if (held * estimate > 0x1p16 && context->make_room(context, held * estimate)) return 0;
    i64 *holders = estimate < 0x1p46 ? __builtin_malloc(bytes + 16) : 0;
    if (holders) holders[0] = 1, holders[1] = 0;
    return holders;
}

GK_INLINE void *gk_contents(void *owner) { return (char *)owner + 16; }
GK_INLINE int gk_is_counted(void *owner) { return owner && !((u64)owner & 1); }

GK_INLINE void *gk_hold(void *owner) {
    if (gk_is_counted(owner)) __atomic_add_fetch((i64 *)owner, 1, __ATOMIC_RELAXED);
    return owner;
}

/* For an array that is never stored, but whose allocation would have been an error. */
GK_INLINE int gk_can_allocate(f64 bytes) {
    if (bytes < 0x1p26) return 1;
    void *volatile block = bytes < 0x1p46 ? __builtin_malloc((u64)bytes) : 0;
    int found = block != 0;
    __builtin_free(block);
    return found;
}

/* After its count, a block has the function that frees it, unless that is `free`. */
GK_INLINE void gk_free(void *owner) {
    void (*own)(void *) = ((void (**)(void *))owner)[1];
    if (own) own(owner);
    else __builtin_free(owner);
}

static inline __attribute__((unused)) void gk_release(void **owner) {
    i64 *holders = *owner;
    if (gk_is_counted(holders) && (__atomic_load_n(holders, __ATOMIC_ACQUIRE) == 1 ||
                                   !__atomic_sub_fetch(holders, 1, __ATOMIC_ACQ_REL)))
        gk_free(holders);
    *owner = 0;
}
#define GK_OWNED __attribute__((cleanup(gk_release)))

/* Whether `count` elements can have a shape. One size may be negative, and is then worked out. */
GK_INLINE int gk_fit_shape(i64 *shape, int rank, i64 count) {
    i64 known = 1, *unknown = 0;
    for (int axis = 0; axis < rank; ++axis) {
        if (shape[axis] < 0 && unknown) return 0;
        if (shape[axis] < 0) unknown = shape + axis;
        else if (__builtin_mul_overflow(known, shape[axis], &known)) return 0;
    }
    if (unknown && known) *unknown = count / known;
    return unknown ? known && count % known == 0 : known == count;
}

/* ---- Random numbers ---- */

/* NumPy's bitgen_t. */
typedef struct {
    void *state;
    u64 (*next_uint64)(void *);
    u32 (*next_uint32)(void *);
    f64 (*next_double)(void *);
} gk_bits;

/* Marsaglia's polar method, which gives two normals. A RandomState keeps one for the next draw. */
GK_INLINE f64 gk_paired_normal(gk_bits *bits, void *kept) {
    struct { int is_there; f64 value; } *spare = kept;
    f64 x = spare->value, y, square;
    if (spare->is_there) return spare->is_there = 0, spare->value = 0, x;
    do {
        x = 2 * bits->next_double(bits->state) - 1;
        y = 2 * bits->next_double(bits->state) - 1;
        square = x * x + y * y;
    } while (square >= 1 || square == 0);
    f64 scale = __builtin_sqrt(-2 * __builtin_log(square) / square);
    spare->is_there = 1;
    spare->value = scale * x;
    return scale * y;
}

/* A RandomState's gamma variate: Marsaglia and Tsang's method above a shape of 1, and rejection from
 * an exponential below. Every operation has to round as NumPy's does. */
static __attribute__((unused)) f64 gk_paired_gamma(gk_bits *bits, void *kept, f64 shape) {
    if (shape == 1) return -__builtin_log(1 - bits->next_double(bits->state));
    while (shape < 1) {
        f64 uniform = bits->next_double(bits->state);
        f64 bound = -__builtin_log(1 - bits->next_double(bits->state)), base = uniform;
        if (uniform > 1 - shape) {
            f64 tail = -__builtin_log((1 - uniform) / shape);
            base = 1 - shape + shape * tail;
            bound += tail;
        }
        f64 found = __builtin_pow(base, 1 / shape);
        if (found <= bound) return found;
    }
    f64 centre = shape - 1.0 / 3, spread = 1 / __builtin_sqrt(9 * centre);
    for (;;) {
        f64 normal = gk_paired_normal(bits, kept), root = 1 + spread * normal;
        if (root <= 0) continue;
        f64 cube = root * root * root, uniform = bits->next_double(bits->state);
        if (uniform < 1 - 0.0331 * (normal * normal) * (normal * normal) ||
            __builtin_log(uniform) < 0.5 * normal * normal + centre * (1 - cube + __builtin_log(cube)))
            return centre * cube;
    }
}

GK_INLINE f64 gk_paired_beta(gk_bits *bits, void *kept, f64 a, f64 b) {
    f64 first = gk_paired_gamma(bits, kept, a);
    return first / (first + gk_paired_gamma(bits, kept, b));
}

/* A RandomState's binomial with a small mean: a walk up the distribution function. */
static __attribute__((unused)) i64 gk_walked_binomial(gk_bits *bits, i64 n, f64 chance) {
    f64 p = chance <= 0.5 ? chance : 1 - chance, q = 1 - p, mean = n * p;
    f64 of_none = __builtin_exp(n * __builtin_log(q));
    i64 last = __builtin_fmin(n, mean + 10 * __builtin_sqrt(mean * q + 1));
    for (;;) {
        f64 left = bits->next_double(bits->state), mass = of_none;
        for (i64 count = 0; count <= last; ++count) {
            if (left <= mass) return chance <= 0.5 ? count : n - count;
            left -= mass;
            mass = (n - count) * p * mass / ((count + 1) * q);
        }
    }
}

GK_INLINE i64 gk_bounded(void *fill, gk_bits *bits, u64 least, u64 greatest, _Bool is_masked) {
    u64 found;
    ((void (*)(gk_bits *, u64, u64, i64, _Bool, u64 *))fill)(bits, least, greatest - least, 1,
                                                             is_masked, &found);
    return found;
}

GK_INLINE i64 gk_binomial(void *draw, gk_bits *bits, i64 n, f64 p) {
    i64 cache[32];
    cache[0] = 0; /* NumPy's binomial_t, with nothing worked out yet. */
    return ((i64 (*)(gk_bits *, f64, i64, void *))draw)(bits, p, n, cache);
}

/* ---- Integers ---- */

GK_INLINE i64 gk_floordiv_i(i64 a, i64 b) {
    if (b == 0 || b == -1) return a * b;
    return a / b - ((a % b != 0) & ((a ^ b) < 0));
}

GK_INLINE i64 gk_fmod_i(i64 a, i64 b) { return b == 0 || b == -1 ? 0 : a % b; }

GK_INLINE i64 gk_mod_i(i64 a, i64 b) {
    /* An index that wraps around an array seldom needs the division. */
    if (!__builtin_constant_p(b) && 0 <= a && a < b) return a;
    i64 rest = gk_fmod_i(a, b);
    return rest != 0 && (rest ^ b) < 0 ? rest + b : rest;
}

GK_INLINE u64 gk_floordiv_u(u64 a, u64 b) { return b ? a / b : 0; }
GK_INLINE u64 gk_mod_u(u64 a, u64 b) { return b ? a % b : 0; }
GK_INLINE u64 gk_fmod_u(u64 a, u64 b) { return gk_mod_u(a, b); }
GK_INLINE u64 gk_magnitude(i64 a) { return a < 0 ? -(u64)a : (u64)a; }

GK_INLINE int gk_fits(i128 a) { return a == (i64)a; }

GK_INLINE i64 gk_wide_mod(i128 a, i64 b) {
    if (__builtin_expect(gk_fits(a), 1)) return gk_mod_i((i64)a, b);
    return b == 0 || b == -1 ? 0 : gk_mod_i((i64)(a % b), b);
}

GK_INLINE i128 gk_wide_floordiv(i128 a, i64 b) {
    if (b == 0 || b == -1) return a * b;
    if (__builtin_expect(gk_fits(a), 1)) return gk_floordiv_i((i64)a, b);
    return a / b - ((a % b != 0) & ((a ^ b) < 0));
}

GK_INLINE u64 gk_power(u64 base, u64 exponent) {
    u64 result = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) result *= base;
    return result;
}

GK_INLINE u64 gk_gcd(u64 a, u64 b) {
    for (u64 rest; b; a = b, b = rest) rest = a % b;
    return a;
}

GK_INLINE int gk_sum_fits(i64 a, i64 b) { return !__builtin_add_overflow(a, b, &a); }
GK_INLINE int gk_difference_fits(i64 a, i64 b) { return !__builtin_sub_overflow(a, b, &a); }
GK_INLINE int gk_product_fits(i64 a, i64 b) { return !__builtin_mul_overflow(a, b, &a); }

GK_INLINE int gk_power_fits(i64 base, i64 exponent) {
    if (base >= -1 && base <= 1) return 1;
    for (i64 result = 1; exponent > 0; --exponent)
        if (__builtin_mul_overflow(result, base, &result)) return 0;
    return 1;
}

/* Python rounds the quotient of two ints once, however large they are. */
GK_INLINE f64 gk_ratio(i64 a, i64 b) {
    u64 n = gk_magnitude(a), d = gk_magnitude(b);
    if ((n | d) >> 53 == 0 || !n || !d) return (f64)a / (f64)b;
    int shift = __builtin_clzll(n) + 63;
    u128 scaled = (u128)n << shift;
    f64 size = __builtin_ldexp((f64)(scaled / d | (scaled % d != 0)), -shift);
    return (a ^ b) < 0 ? -size : size;
}

/* Python compares an int with a float exactly. This has the sign of a - b. */
GK_INLINE f64 gk_difference(i64 a, f64 b) {
    return (f64)a != b ? (f64)a - b : b >= 0x1p63 ? -1.0 : (f64)(a - (i64)b);
}

/* C leaves the conversion of a float that is out of range undefined. */
GK_INLINE i32 gk_to_i32(f64 x) { return (i32)(x > -0x1p31 && x < 0x1p31 ? x : -0x1p31); }
GK_INLINE int gk_fits_i64(f64 x) { return __builtin_fabs(x) < 0x1p63; }
GK_INLINE i64 gk_to_i64(f64 x) { return (i64)(gk_fits_i64(x) ? x : -0x1p63); }
GK_INLINE u64 gk_to_u64(f64 x) { return x >= 0x1p63 && x < 0x1p64 ? (u64)x : (u64)gk_to_i64(x); }

/* ---- Floats: the remainder takes the sign of the divisor, and the quotient matches it ---- */

#define GK_FLOAT_DIVISION(T, f) \
    GK_INLINE T gk_mod_##T(T a, T b) { \
        T rest = __builtin_fmod##f(a, b); \
        if (rest == 0) return __builtin_copysign##f(0, b); \
        return (b < 0) != (rest < 0) ? rest + b : rest; \
    } \
    GK_INLINE T gk_floordiv_##T(T a, T b) { \
        if (b == 0) return a / b; \
        T rest = __builtin_fmod##f(a, b), quotient = (a - rest) / b; \
        if (rest != 0 && (b < 0) != (rest < 0)) quotient -= 1; \
        if (quotient == 0) return __builtin_copysign##f(0, a / b); \
        T whole = __builtin_floor##f(quotient); \
        return quotient - whole > (T)0.5 ? whole + 1 : whole; \
    }
GK_FLOAT_DIVISION(f32, f)
GK_FLOAT_DIVISION(f64, )

#define GK_PI 3.141592653589793
f64 lgamma_r(f64, int *);

/* SciPy's keeps the sign of an infinity, and overflows where 1 / x does. */
GK_INLINE f64 gk_gammaln(f64 x) {
    if (x == -__builtin_inf()) return x;
    return __builtin_fabs(x) <= 0x1p-1024 ? __builtin_inf() : lgamma_r(x, &(int){0});
}

GK_INLINE f64 gk_logaddexp(f64 a, f64 b) {
    if (a == b) return a + 0.6931471805599453; /* Infinities too. */
    return (a > b ? a : b) + __builtin_log1p(__builtin_exp(-__builtin_fabs(a - b)));
}

/* gcc vectorizes pow(x, 0.5) as sqrt(x), which differs at -0.0 and -inf. These get their size. */
#define GK_BASE(T, f) \
    GK_INLINE T gk_base_##T(T x, T exponent) { \
        return (exponent == 0.5) & ((x == 0) | (x == -__builtin_inf())) ? __builtin_fabs##f(x) : x; \
    }
GK_BASE(f32, f)
GK_BASE(f64, )

#ifdef __FP_FAST_FMAF
#define GK_MULADD(a, b, c) __builtin_fmaf(a, b, c)
#define GK_MULADD64(a, b, c) __builtin_fma(a, b, c)
#else
#define GK_MULADD(a, b, c) ((a) * (b) + (c))
#define GK_MULADD64 GK_MULADD
#endif

/* The C library's vector tanhf looks its coefficients up lane by lane, at a third of this speed.
 * With 2|x| = k ln 2 + r, e = expm1(2|x|) is 2^k expm1(r) + 2^k - 1, and tanh |x| is e / (e + 2). */
GK_INLINE f32 gk_tanhf(f32 x) {
    f32 y = 2 * __builtin_fabsf(x);
    y = y > 20.0f ? 20.0f : y;
    union { f32 f; u32 bits; } k = {GK_MULADD(y, 1.44269504f, 0x1.8p23f)}, scale;
    scale.bits = (k.bits << 23) + (127u << 23);
    f32 n = k.f - 0x1.8p23f;
    f32 r = GK_MULADD(n, -0x1.7f7d1cp-20f, GK_MULADD(n, -0x1.62e4p-1f, y));
    f32 p = GK_MULADD(r, 1.0f / 5040, 1.0f / 720);
    p = GK_MULADD(GK_MULADD(p, r, 1.0f / 120), r, 1.0f / 24);
    p = GK_MULADD(GK_MULADD(p, r, 1.0f / 6), r, 0.5f);
    f32 e = GK_MULADD(scale.f, GK_MULADD(p, r * r, r), scale.f - 1);
    return __builtin_copysignf(e / (e + 2), x);
}

/* ---- Complex numbers ---- */

GK_INLINE c128 gk_complex(f64 real, f64 imag) { return __builtin_complex(real, imag); }

GK_INLINE int gk_is_infinite(c128 z) {
    return (__builtin_isinf(__real__ z) != 0) | (__builtin_isinf(__imag__ z) != 0);
}

/* Unlike hypot, it runs in vector registers. */
GK_INLINE f64 gk_modulus(c128 z) {
    f64 a = __builtin_fabs(__real__ z), b = __builtin_fabs(__imag__ z);
    f64 large = a > b ? a : b, ratio = (a > b ? b : a) / (large == 0 ? 1 : large);
    f64 found = __builtin_sqrt(GK_MULADD64(ratio, ratio, 1)) * large;
    return (a == __builtin_inf()) | (b == __builtin_inf()) ? __builtin_inf() : found;
}

/* gcc fuses the products of complex numbers into their sums, whatever -ffp-contract says. */
GK_INLINE f64 gk_rounded(f64 x) {
#if defined(__x86_64__)
    __asm__("" : "+x"(x));
#elif defined(__aarch64__)
    __asm__("" : "+w"(x));
#endif
    return x;
}

GK_INLINE c128 gk_complex_product(c128 z, c128 w) {
    f64 a = __real__ z, b = __imag__ z, c = __real__ w, d = __imag__ w;
    f64 real = gk_rounded(a * c) - gk_rounded(b * d);
    return gk_complex(real, gk_rounded(a * d) + gk_rounded(b * c));
}

/* Smith's method. Python divides by the scale, and NumPy multiplies by its reciprocal. */
GK_INLINE c128 gk_complex_quotient(c128 z, c128 w, int divides) {
    f64 a = __real__ z, b = __imag__ z, c = __real__ w, d = __imag__ w;
    if (w == 0) return gk_complex(a / 0.0, b / 0.0);
    int wide = __builtin_fabs(c) >= __builtin_fabs(d);
    f64 ratio = wide ? d / c : c / d, scale = wide ? c + d * ratio : d + c * ratio;
    f64 x = gk_rounded(a * ratio), y = gk_rounded(b * ratio);
    f64 real = wide ? a + y : x + b, imag = wide ? b - x : y - a;
    if (divides) return gk_complex(real / scale, imag / scale);
    return gk_complex(real * (1 / scale), imag * (1 / scale));
}

/* ---- Complex numbers as Annex G of the C standard has them ---- */

GK_INLINE int gk_is_lost(c128 z) { return (__real__ z != __real__ z) & (__imag__ z != __imag__ z); }

GK_INLINE int gk_is_finite(c128 z) {
    return __builtin_isfinite(__real__ z) && __builtin_isfinite(__imag__ z);
}

/* Where an infinity points: each part is 1 or 0, with its own sign. */
GK_INLINE c128 gk_direction(c128 z) {
    return gk_complex(__builtin_copysign(__builtin_isinf(__real__ z) != 0, __real__ z),
                      __builtin_copysign(__builtin_isinf(__imag__ z) != 0, __imag__ z));
}

GK_INLINE f64 gk_nan_to_zero(f64 x) { return x == x ? x : __builtin_copysign(0, x); }

GK_INLINE c128 gk_as_factor(c128 z) {
    if (gk_is_infinite(z)) return gk_direction(z);
    return gk_complex(gk_nan_to_zero(__real__ z), gk_nan_to_zero(__imag__ z));
}

GK_INLINE c128 gk_scaled(c128 z, f64 x) { return gk_complex(x * __real__ z, x * __imag__ z); }

GK_INLINE c128 gk_rescued_product(c128 z, c128 w) {
    c128 product = gk_complex_product(z, w);
    if (__builtin_expect(!gk_is_lost(product), 1)) return product;
    int overflowed = gk_is_infinite(gk_scaled(w, __real__ z)) |
                     gk_is_infinite(gk_scaled(w, __imag__ z));
    if (!(gk_is_infinite(z) | gk_is_infinite(w) | overflowed)) return product;
    return gk_scaled(gk_complex_product(gk_as_factor(z), gk_as_factor(w)), __builtin_inf());
}

GK_INLINE c128 gk_rescued_quotient(c128 z, c128 w) {
    c128 quotient = gk_complex_quotient(z, w, 1);
    if (__builtin_expect(!gk_is_lost(quotient), 1)) return quotient;
    if (gk_is_infinite(z) && gk_is_finite(w))
        return gk_scaled(gk_complex_product(gk_direction(z), ~w), __builtin_inf());
    if (gk_is_finite(z) && gk_is_infinite(w))
        return gk_scaled(gk_complex_product(z, ~gk_direction(w)), 0);
    return quotient;
}

GK_INLINE c128 gk_real_quotient(f64 x, c128 w) {
    f64 c = __real__ w, d = __imag__ w;
    int wide = __builtin_fabs(c) >= __builtin_fabs(d);
    f64 ratio = wide ? d / c : c / d, scale = wide ? c + d * ratio : d + c * ratio;
    c128 quotient = gk_complex((wide ? x : x * ratio) / scale, -(wide ? x * ratio : x) / scale);
    if (gk_is_lost(quotient) && __builtin_isfinite(x) && gk_is_infinite(w))
        return gk_scaled(gk_scaled(~gk_direction(w), x), 0);
    return quotient;
}
