"""Random expressions, as source text, over the variables that are in scope.

A kind is "b", "i", "f" or "c". Asked for one, the writer gives an expression of at most that kind,
so that it can be stored without a cast whose result NumPy leaves open.
"""

from typing import NamedTuple

from differential.inputs import PARAMETERS

ORDER = "bifc"
_UNARY = ("sign", "ceil", "rint", "trunc", "negative", "isnan", "isfinite", "logical_not")
_BINARY = ("fmax", "fmin", "fmod", "floor_divide", "remainder", "logical_and", "logical_xor")


class Variable(NamedTuple):
    name: str
    kind: str
    dimensions: tuple = ()
    writable: bool = True


class Counter(NamedTuple):
    """A loop variable, which can go `below` lower and `above` higher and stay in its axis."""

    name: str
    dimension: str
    below: int = 0
    above: int = 0


class ExpressionWriter:
    def __init__(self, rng, profile):
        self.rng, self.profile = rng, profile
        # Few arrays, so that statements often touch the same memory.
        names = {"a", "A", "x", "t", *rng.sample("bbckkvvBCKSSTF", rng.randint(1, 5))}
        names.update(profile.overlap or ())
        self.variables = [
            Variable(name, profile.kind(name), PARAMETERS[name][1], name not in "xt")
            for name in sorted(names)
        ]
        self.counters = []

    def chance(self, probability):
        return self.rng.random() < probability

    def choose(self, *weighted):
        """Call one of the functions of (weight, function) pairs."""
        weights, functions = zip(*weighted)
        return self.rng.choices(functions, weights)[0]()

    def find(self, kind="c", test=lambda variable: True):
        """A variable of at most this kind, or None. Recent ones are likelier."""
        options = [
            x for x in self.variables if ORDER.index(x.kind) <= ORDER.index(kind) and test(x)
        ]
        return self.rng.choice(options + options[-2:]) if options else None

    def array(self, kind="c", test=lambda variable: True):
        """Mostly one whose axes the enclosing loops run over."""
        running = {counter.dimension for counter in self.counters}
        fitting = self.find(kind, lambda x: x.dimensions and test(x) and running >= {*x.dimensions})
        if fitting and self.chance(0.75):
            return fitting
        return self.find(kind, lambda x: x.dimensions and test(x))

    def constant(self, kind):
        if kind in "fc" and self.chance(0.6):
            return self.rng.choice(["0.5", "2.0", "1.0", "0.0", "0.25", "(-1.5)"])
        return self.rng.choice(["1", "2", "2", "3", "0", "1"])

    # ---- Scalars ----

    def index(self, dimension, taken=()):
        rng = self.rng
        own = [counter for counter in self.counters if counter.dimension == dimension]
        if dimension == "n * m" and not (own and self.chance(0.7)):
            return f"{self.index('n')} * m + {self.index('m')}"
        if not own:
            if self.counters and self.chance(0.3):
                return f"{rng.choice(self.counters).name} % {dimension}"
            if dimension == "m" and self.chance(0.4) and any(c[1] == "n" for c in self.counters):
                return f"q[{self.index('n')}]"
            return rng.choice(["0", "0", "1", "-1", "t"])
        fresh = [counter for counter in own if counter.name not in taken]
        i, _, below, above = rng.choice(fresh if fresh and self.chance(0.85) else own)
        return self.choose(
            (60, lambda: i),
            (25 if below else 3, lambda: f"{i} - {rng.randint(1, below or 2)}"),
            (25 if above else 0.3, lambda: f"{i} + {rng.randint(1, above or 1)}"),
            (3, lambda: rng.choice([f"{dimension} - 1 - {i}", f"-1 - {i}", f"-{i}"])),
            (4 * (dimension == "n"), lambda: f"p[{i}]"),
            (2, lambda: rng.choice([f"{i} // 2", f"({i} + 1) % ({dimension})", f"{i} - t"])),
            (1, lambda: rng.choice([f"min({i} + 1, {dimension} - 1)", f"max({i} - 1, 0)"])),
            (3, lambda: rng.choice(["0", "-1", "1"])),
        )

    def element(self, array):
        indices = []
        for dimension in array.dimensions:
            indices.append(self.index(dimension, indices))
        return f"{array.name}[{('][' if self.chance(0.05) else ', ').join(indices)}]"

    def leaf(self, kind):
        roll = self.rng.random()
        if roll < 0.6 and (array := self.array(kind)):
            return self.element(array)
        if roll < 0.85 and (scalar := self.find(kind, lambda x: not x.dimensions)):
            return scalar.name
        if self.counters and self.chance(0.5):
            return self.rng.choice(self.counters).name
        return self.constant(kind)

    def scalar(self, kind, depth=2):
        if kind == "b":
            return f"({self.condition(0)})"
        if depth <= 0 or self.chance(0.2):
            return self.leaf(kind)
        rng, real = self.rng, kind.replace("c", "f")

        def sub(kind=kind):
            return self.scalar(kind, depth - 1)

        def number():  # NumPy does not negate or subtract booleans.
            return f"({sub()} * 1)" if self.profile.dtypes["other"] == "?" else sub()

        return self.choose(
            (30, lambda: f"({sub()} {rng.choice('++*')} {sub()})"),
            (10, lambda: f"({sub()} - {number()})"),
            (10, lambda: f"({sub()} * {self.constant(kind)})"),
            (2, lambda: f"(-{number()})"),
            (2, lambda: f"abs({sub(real)})"),
            (4, lambda: f"{rng.choice(['min', 'max'])}({sub(real)}, {sub(real)})"),
            (1, lambda: f"np.{rng.choice(['minimum', 'maximum'])}({sub(real)}, {sub(real)})"),
            (3, lambda: f"({sub()} if {self.condition(0)} else {sub()})"),
            (2, lambda: f"({sub(real)} {rng.choice(['//', '%'])} {rng.choice('2233t')})"),
            (2, lambda: f"({sub('i')} {rng.choice(['&', '|', '^'])} {sub('i')})"),
            (1, lambda: f"({sub('i')} {rng.choice(['<<', '>>'])} {rng.choice('1223t')})"),
            (2, lambda: f"({self.leaf(real)} ** {rng.choice('2223')})"),
            (1, lambda: f"{rng.choice(['int', 'round', 'math.floor'])}({sub('f')})"),
            (3 * (kind != "i"), lambda: f"({sub(real)} / {self.divisor(sub)})"),
            (1 * (kind != "i"), lambda: f"{rng.choice(['float', 'np.float32'])}({sub(real)})"),
            (1 * self.profile.rough * (kind != "i"), lambda: f"math.sqrt(abs({sub(real)}))"),
            (3, lambda: self.total(kind, 1)),
            (1, lambda: f"({sub(real)} {rng.choice(['//', '%'])} {sub(real)})"),
            (1, lambda: f"np.{rng.choice(_UNARY)}({sub(real)} * 1)"),
            (1, lambda: f"np.{rng.choice(['int8', 'int32', 'uint8', 'int64'])}({sub('i')})"),
            (1, lambda: f"(({self.condition(0)}) * {sub()})"),
        )

    def divisor(self, sub):
        if self.profile.rough and self.chance(0.7):
            return f"(abs({sub('f')}) + 1.0)"
        return self.rng.choice(["2", "4.0", "2", "x"])

    def condition(self, depth=1):
        rng = self.rng
        if depth > 0 and self.chance(0.25):
            if self.chance(0.2):
                return f"not ({self.condition(0)})"
            return f"{self.condition(0)} {rng.choice(['and', 'or'])} {self.condition(0)}"
        relation = rng.choice(["<", ">", "<", ">", "<=", ">=", "==", "!="])
        if self.counters and self.chance(0.25):
            i = rng.choice(self.counters).name
            other = rng.choice([counter.name for counter in self.counters] + ["t", "1", "2"])
            return rng.choice([f"{i} {relation} {other}", f"{i} % 2 == 0", f"0 < {i} < 3"])
        other = self.constant("f") if self.chance(0.6) else self.leaf("f")
        return f"{self.scalar('f', depth)} {relation} {other}"

    def rounded(self, value, module):
        """A function whose last digits may vary."""
        function = self.rng.choice(["sin({})", "tanh({})", "exp(-abs({}))", "log1p(abs({}))"])
        return f"{module}.{function.format(value)}"

    # ---- Arrays ----

    def view(self, dimensions, kind, test=lambda variable: True):
        """A view with these dimensions and the variable that it is of, or None."""

        def forms(x):
            if x.dimensions == dimensions:
                yield from [lambda: x.name] * 8
                yield lambda: f"{x.name}[::-1]"
            if len(dimensions) == 2 and x.dimensions == dimensions[::-1]:
                yield from [lambda: f"{x.name}.T"] * 2
            if x.dimensions[1:] == dimensions:
                yield from [lambda: f"{x.name}[{self.index(x.dimensions[0])}]"] * weight
            if x.dimensions[:-1] == dimensions:
                colons = ":, " * len(dimensions)
                yield from [lambda: f"{x.name}[{colons}{self.index(x.dimensions[-1])}]"] * weight
            if x.dimensions == ("n * m",) and dimensions == ("n", "m") and x.name == "F":
                yield lambda: "F.reshape(n, m)"

        weight = 6 if self.counters else 1
        fitting = [x for x in self.variables if ORDER.index(x.kind) <= ORDER.index(kind)]
        options = [(x, form) for x in fitting if x.dimensions and test(x) for form in forms(x)]
        if not options:
            return None
        variable, form = self.rng.choice(options + options[-8:])
        return form(), variable

    def whole(self, dimensions, kind, depth=2, window=None):
        """An array with these dimensions. `window()` gives a slice to take of each leaf."""
        rng, real = self.rng, kind.replace("c", "f")
        if kind == "b":
            return self.mask(dimensions, window)
        if depth <= 0 or self.chance(0.1):
            return self.source(dimensions, kind) + (window() if window else "")

        def sub(kind=kind):
            return self.whole(dimensions, kind, depth - 1, window)

        def operand(kind=kind):
            if self.chance(0.3):
                return self.constant(kind) if self.chance(0.6) else self.leaf(kind)
            if len(dimensions) > 1 and not window and self.chance(0.3):
                if self.chance(0.5):
                    return self.whole(dimensions[1:], kind, depth - 1)
                return f"{self.whole(dimensions[:-1], kind, depth - 1)}[..., None]"
            return sub(kind)

        def number():
            return f"({sub()} * 1)" if self.profile.dtypes["other"] == "?" else sub()

        flat = len(dimensions) == 2 and not window
        axis, keep = rng.randrange(len(dimensions)), rng.choice(["sum", "max", "min"])
        return self.choose(
            (30, lambda: f"({sub()} {rng.choice('++*')} {operand()})"),
            (10, lambda: f"({operand()} {rng.choice('--*')} {number()})"),
            (2, lambda: f"(-{number()})"),
            (3, lambda: f"np.{rng.choice(['abs', 'square', 'floor'])}({sub(real)})"),
            (4, lambda: f"np.{rng.choice(['minimum', 'maximum'])}({sub(real)}, {operand(real)})"),
            (4, lambda: f"np.where({self.mask(dimensions, window)}, {operand()}, {operand()})"),
            (1, lambda: f"np.clip({sub(real)}, 0, 2)"),
            (2, lambda: f"({sub(real)} {rng.choice(['//', '%'])} {rng.choice('2233t')})"),
            (1, lambda: f"({sub('i')} {rng.choice(['&', '|', '^'])} {operand('i')})"),
            (3, lambda: f"({sub(real)} ** {rng.choice('222' if self.profile.rough else '2231')})"),
            (3 * (kind != "i"), lambda: f"({sub(real)} / {self.divisor(sub)})"),
            (
                1 * (kind != "i"),
                lambda: f"{sub(real)}.astype(np.{rng.choice(['float32', 'float64'])})",
            ),
            (1, lambda: f"{sub('i')}.astype(np.{rng.choice(['int8', 'int32', 'int64'])})"),
            (1, lambda: f"({sub()} * {self.mask(dimensions, window)})"),
            (3, lambda: f"({number()} - {sub(real)}.{keep}(axis={axis}, keepdims=True))"),
            (1, lambda: f"np.cumsum({sub()}, axis={axis})"),
            (1, lambda: f"{sub()}.copy()"),
            (1, lambda: f"np.{rng.choice(_UNARY)}({sub(real)} * 1)"),
            (1, lambda: f"np.{rng.choice(_BINARY)}({sub(real)} * 1, {operand(real)})"),
            (1, lambda: f"np.roll({sub()}, 1, axis={axis})"),
            (2 * (not window), lambda: f"{sub()}[{':, ' * axis}::-1]"),
            (2 * flat, lambda: f"{self.whole(dimensions[::-1], kind, depth - 1)}.T"),
            (1 * (not window), lambda: f"({sub()} + {sub()}[{':, ' * axis}:1])"),
            (6 * (not window), lambda: self.contraction(dimensions, kind, depth - 1)),
        )

    def source(self, dimensions, kind):
        found = self.view(dimensions, kind)
        if found and self.chance(0.94):
            if dimensions[0] == "n" and self.chance(0.04):
                return f"{found[0]}[p]"
            return found[0]
        shape = ", ".join(dimensions)
        return f"np.arange({' * '.join(dimensions)})" + f".reshape({shape})" * (len(dimensions) > 1)

    def mask(self, dimensions, window=None):
        relation = self.rng.choice(["<", ">", ">=", "==", "!="])
        return f"({self.whole(dimensions, 'f', 1, window)} {relation} {self.constant('f')})"

    def contraction(self, dimensions, kind, depth):
        """A reduction or a product that leaves these dimensions."""
        rng, real = self.rng, kind.replace("c", "f")
        if len(dimensions) > 2 or not {"n", "m"} >= {*dimensions}:
            return self.source(dimensions, kind)
        inner = "m" if dimensions[0] == "n" else "n"
        if self.chance(0.3):
            left = self.whole((dimensions[0], inner), kind, 0)
            return f"({left} @ {self.whole((inner, *dimensions[1:]), kind, depth)})"
        if len(dimensions) == 2:
            left, right = self.whole(dimensions[:1], kind, 0), self.whole(dimensions[1:], kind, 0)
            outer = f"({left}[:, None] * {right}[None, :])"
            if dimensions == ("n", "m") and self.chance(0.5):
                return f"{self.whole(('n', 'm', '3'), kind, depth)}.sum(axis=-1)"
            return outer
        axis = rng.randrange(2)
        wider = (*dimensions, inner) if axis else (inner, *dimensions)
        method = rng.choice(["sum"] * 5 + ["max", "min", "argmax", "argmin", "prod", "any"])
        return f"{self.whole(wider, real, depth + 1)}.{method}(axis={axis})"

    def total(self, kind, depth):
        """A scalar from whole arrays."""
        real, dimensions = kind.replace("c", "f"), self.shape()
        if len(dimensions) == 1 and self.chance(0.3):
            window = self.window(dimensions) if self.chance(0.5) else None
            return f"np.dot({', '.join(self.whole(dimensions, kind, 0, window) for _ in 'ab')})"
        if self.chance(0.1):
            return f"({self.mask(dimensions)}.{self.rng.choice(['any', 'all', 'sum'])}() * 1)"
        methods = (
            ["sum"] * 5
            + ["max", "min", "argmax", "argmin"]
            + ["mean", "var"] * (kind != "i" and self.profile.rough)
        )
        return f"{self.whole(dimensions, real, depth)}.{self.rng.choice(methods)}()"

    def shape(self):
        if self.counters and self.chance(0.8):
            return (self.rng.choice("nm"),)
        return self.array().dimensions

    def window(self, dimensions):
        """A maker of slices that all have the same shape."""
        families = []
        for dimension in dimensions:
            options = [["1:", ":-1"], ["1:-1", ":-2", "2:"], [":"], [":", "::-1"], ["::2", "::-2"]]
            options += [["t:"]] * self.chance(0.3)
            for i in (counter.name for counter in self.counters if counter.dimension == dimension):
                options += [[f":{i}"], [f"{i} + 1:"], [f"{i}:{i} + 2"]]
            families.append(self.rng.choice(options))
        return lambda: f"[{', '.join(self.rng.choice(family) for family in families)}]"
