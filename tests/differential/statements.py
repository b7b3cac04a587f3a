"""Random statements, of the kinds that people write with NumPy and with plain loops."""

import re

from differential.expressions import Counter, Variable
from differential.inputs import PARAMETERS

MAX_LOOP_DEPTH = 3


class StatementWriter:
    """Part of `FunctionWriter`."""

    def general(self):
        loops = self.rng.choice([0, 0.5, 1, 1, 1, 1, 1, 1])
        self.returns_early = self.chance(0.06)
        for _ in range(self.rng.choice([1, 1, 1, 2, 3]) if loops == 1 else self.rng.randint(2, 5)):
            self.loop() if self.chance(loops) else self.array_statement()

    def kind(self):
        return self.rng.choice("fffi")

    def target(self):
        return self.array(test=lambda x: x.writable)

    def operator(self, kind):
        return self.rng.choice(
            ["=", "|="] if kind == "b" else ["=", "=", "=", "+=", "+=", "-=", "*="]
        )

    # ---- Whole arrays ----

    def array_statement(self):
        self.choose(
            (10, self.new_array),
            (4, lambda: self.define("s", self.total("f", 2), "f")),
            (8, self.update_array),
            (3, self.new_view),
            (2, self.allocate),
            (2, self.rebind),
            (2, self.masked_update),
            (1, self.scatter),
            (1, self.store),
            (1, self.rounded_array),
            (1.5, self.reshaped),
            (1 * (self.indent < 2), lambda: self.branch(self.array_statement)),
        )

    def new_array(self):
        dimensions, kind = self.shape(), self.kind()
        value = self.whole(dimensions, kind, self.rng.randint(1, 3))
        if kind == "f" and not re.search(r"\b[abvACS]\b", value):
            value += " * 0.5"
        self.define("w", value, kind, dimensions)

    def reshaped(self):
        """Whether these are views, and what a write to them changes, depends on memory order."""
        array = self.array(test=lambda x: x.writable)
        form = self.rng.choice(["{}.ravel()", "{}.reshape(-1)", "{}.T.ravel()", "{}.T.reshape(-1)"])
        name = self.fresh("w")
        self.line(f"{name} = {form.format(array.name)}")
        self.line(f"{name}[::2] = {self.leaf(array.kind)}")

    def allocate(self, dimensions=None):
        dimensions, kind = dimensions or self.shape(), self.kind()
        dtype = self.profile.dtypes["float" if kind == "f" else "int"]
        shape = f"({', '.join(dimensions)},)"
        maker = self.rng.choice(["zeros", "zeros", "ones"])
        if self.chance(0.25) and (like := self.view(dimensions, kind)):
            return self.define("w", f"np.{maker}_like({like[0]})", like[1].kind, dimensions)
        return self.define("w", f"np.{maker}({shape}, np.dtype('{dtype}'))", kind, dimensions)

    def new_view(self):
        dimensions = self.shape()
        if not (found := self.view(dimensions, "c")):
            return self.new_array()
        text, base = found
        return self.define("w", text + ".copy()" * self.chance(0.3), base.kind, dimensions)

    def update_array(self):
        dimensions = self.shape()
        if not (found := self.view(dimensions, "c", lambda x: x.writable)):
            return self.store()
        text, base = found
        window = self.window(dimensions) if self.chance(0.5) else None
        value = self.whole(dimensions, base.kind, self.rng.randint(0, 2), window)
        value = self.leaf(base.kind) if self.chance(0.15) else value
        target = text + (window() if window else self.rng.choice(["[:]", "[...]"]))
        if self.chance(0.1) and base.kind == "f":
            return self.line(f"np.add({value}, {self.leaf('f')}, out={target})")
        return self.line(f"{target} {self.operator(base.kind)} {value}")

    def rebind(self):
        array = self.find("f", lambda x: x.dimensions and x.kind == "f" and x.writable)
        twin = self.find("f", lambda x: x.dimensions == array.dimensions and x.kind == "f")
        if twin is not array and self.chance(0.5):
            self.line(f"{array.name}, {twin.name} = {twin.name}, {array.name}")
        else:
            value = self.whole(array.dimensions, "f", 1)
            self.line(f"{array.name} = ({array.name} * 0.5 + {value}).astype({array.name}.dtype)")

    def masked_update(self):
        array = self.target()
        mask, value = self.mask(array.dimensions), self.leaf(array.kind)
        self.line(f"{array.name}[{mask}] {self.operator(array.kind)} {value}")

    def scatter(self):
        array = self.find("f", lambda x: x.dimensions == ("n",) and x.kind != "b")
        value = self.whole(("n",), array.kind, 1)
        if self.chance(0.5):
            self.line(f"np.add.at({array.name}, p, {value})")
        else:
            self.line(f"{array.name}[p] {self.operator(array.kind)} {value}")

    def rounded_array(self):
        """`z` and `Z` take the values whose last digits may vary, and nothing reads them."""
        name = self.rng.choice("zZ")
        value = self.whole(PARAMETERS[name][1], "f", 1)
        self.line(f"{name}[:] = {self.rounded(f'{value} * {name}', 'np')}")

    # ---- Loops ----

    def loop(self):
        if not self.loops and self.chance(0.3):
            self.allocate()
        for _ in range(self.rng.choice([0, 0, 1, 1, 2])):
            self.accumulator()
        self.choose(
            (20, self.for_range),
            (1.5, self.while_loop),
            (1.5, self.for_each),
            (1 * (not self.loops), self.time_steps),
            (20 if not self.loops else 3 * (self.loops == 1), self.idiom),
        )

    def accumulator(self):
        kind, dtypes = self.kind(), self.profile.dtypes
        starts = ["0.0", "0.0", "1.0", "a[0]", f"np.dtype('{dtypes['float']}').type(0)", "-np.inf"]
        self.define("s", self.rng.choice(starts if kind == "f" else ["0", "0", "1", "t"]), kind)

    def dimension(self):
        running = [counter.dimension for counter in self.counters]
        if self.chance(0.07):
            return self.array().dimensions[-1]
        return self.rng.choice("mmmn" if "n" in running and "m" not in running else "nnnm")

    def range(self, dimension=None):
        d, i = dimension or self.dimension(), self.fresh("i")
        forms = [(f"{d}", 0, 0)] * 12 + [(f"1, {d}", 1, 0), (f"1, {d} - 1", 1, 1)] * 2
        forms += [(f"{d} - 1", 0, 1), (f"2, {d} - 2", 2, 2), (f"{d} - 2, -1, -1", 0, 1)]
        forms += [(f"{d} - 1, 0, -1", 1, 0), (f"0, {d}, 2", 0, 0), (f"1, {d}, 3", 1, 0)]
        forms += [(self.rng.choice([f"t, {d}", f"min(t, {d})", "2", f"0, {d} - 1, 2"]), 0, 0)]
        for j in (counter.name for counter in self.counters if counter.dimension == d):
            forms += [(f"{j}", 0, 1), (f"{j} + 1, {d}", 1, 0), (f"{j} + 1", 0, 0)] * 3
        bounds, below, above = self.rng.choice(forms)
        return f"for {i} in range({bounds})", Counter(i, d, below, above)

    def for_range(self):
        header, counter = self.range()
        with self.block(header, counter, loop=True):
            self.loop_body()
        if self.chance(0.02):
            with self.block("else"):
                self.store()
        elif self.chance(0.03):
            self.define("s", counter.name, "i")

    def loop_body(self):
        if self.loops < MAX_LOOP_DEPTH and self.chance(0.5 / self.loops**1.5):
            if self.chance(0.25):
                self.scalar_statement()
            before = len(self.variables)
            self.loop()
            for total in self.variables[before:]:
                self.store(total)
            if self.chance(0.15):
                self.scalar_statement()
        else:
            for _ in range(self.rng.choice([1, 1, 1, 2, 2, 3, 4])):
                self.scalar_statement()

    def for_each(self):
        array = self.find("f", lambda x: x.dimensions and x.kind != "b")
        i, item = self.fresh("i"), self.fresh("e")
        counter = Counter(i, array.dimensions[0])
        header, counter = self.rng.choice(
            [
                (f"for {item} in {array.name}", None),
                (f"for {i}, {item} in enumerate({array.name})", counter),
                (
                    f"for {item}, {i} in zip({array.name}, reversed(range(len({array.name}))))",
                    counter,
                ),
            ]
        )
        with self.block(header, counter, loop=True):
            rest = array.dimensions[1:]
            self.variables.append(Variable(item, array.kind, rest, bool(rest)))
            self.loop_body()

    def while_loop(self):
        d, i = self.dimension(), self.fresh("i")
        self.line(f"{i} = -1")
        test = f"{i} + 1 < {d}" + (f" and {self.condition(0)}" if self.chance(0.4) else "")
        with self.block(f"while {test}", Counter(i, d), loop=True):
            self.line(f"{i} += 1")
            self.loop_body()
        self.variables.append(Variable(i, "i", (), False))

    def time_steps(self):
        with self.block(f"for _ in range({self.rng.choice('t23')})", loop=True):
            for _ in range(self.rng.randint(1, 2)):
                self.loop() if self.chance(0.4) else self.array_statement()
            if self.chance(0.4):
                self.rebind()

    # ---- Statements in loops ----

    def scalar_statement(self):
        in_branch = self.indent > self.loops
        self.choose(
            (14, self.store),
            (9, self.accumulate),
            (4, self.temporary),
            (
                5 * (self.indent < 4) / (1 + 2 * in_branch),
                lambda: self.branch(self.scalar_statement),
            ),
            (1.2, self.exit),
            (1, self.guarded),
            (0.6, self.swap),
            (2, self.update_array),
            (0.6, self.array_statement),
            (0.8, self.rounded_element),
        )

    def store(self, source=None):
        array = self.target()
        value = self.scalar(array.kind, self.rng.randint(1, 2))
        if source is not None and not source.dimensions and array.kind in (source.kind, "f"):
            value = source.name
        self.line(f"{self.element(array)} {self.operator(array.kind)} {value}")

    def temporary(self):
        kind = self.kind()
        self.define("u", self.scalar(kind), kind, writable=self.chance(0.5))
        self.store(self.variables[-1]) if self.chance(0.4) else self.scalar_statement()

    def accumulate(self):
        total = self.find("f", lambda x: not x.dimensions and x.writable)
        if total is None:
            return self.store()
        s = total.name
        if total.kind == "i":  # It stays out of the value, or Python's ints would grow for ever.
            self.variables.remove(total)
        value = self.scalar(total.kind, self.rng.randint(0, 2))
        if total.kind == "i":
            self.variables.append(total)
        forms = [f"{s} += {value}"] * 6 + [
            f"{s} -= {value}",
            f"{s} = {value} + {s}",
            f"{s} = {value}",
        ]
        forms += [f"{s} = max({s}, {value})", f"{s} = min({value}, {s})", f"{s} += 1"]
        if total.kind == "f":
            forms += [
                f"{s} *= {self.leaf('f')}",
                f"{s} = 0.5 * {s} + {value}",
                f"{s} = {value} - {s}",
            ]
        else:
            forms += [f"{s} ^= {value}", f"{s} = ({s} * 3 + {value}) % 101"]
        self.line(self.rng.choice(forms))
        return self.store(total) if self.chance(0.15) else None

    def branch(self, statement):
        headers = [f"if {self.condition()}"]
        headers += [f"elif {self.condition(0)}"] * self.chance(0.1) + ["else"] * self.chance(0.4)
        for header in headers:
            with self.block(header):
                for _ in range(self.rng.choice([1, 1, 2])):
                    statement()

    def exit(self):
        ways = ["continue", "continue", "break", "break", "raise KeyError('stop')"]
        ways += [f"return float({self.scalar('f', 1)})"] * 6 * self.returns_early
        with self.block(f"if {self.condition()}"):
            self.line(self.rng.choice(ways))
        self.scalar_statement()

    def guarded(self):
        """An access that only the `if` keeps in bounds."""
        if not self.counters:
            return self.store()
        i, d, *_ = self.rng.choice(self.counters)
        test, below, above = self.rng.choice([(f"{i} + 1 < {d}", 0, 1), (f"{i} >= 2", 2, 0)])
        with self.block(f"if {test}"):
            self.counters = [
                Counter(i, d, below, above) if c.name == i else c for c in self.counters
            ]
            return self.scalar_statement()

    def swap(self):
        array = self.target()
        here, there = self.element(array), self.element(array)
        self.line(f"{here}, {there} = {there}, {here}")

    def rounded_element(self):
        name = self.rng.choice("zZ")
        target = self.element(Variable(name, "f", PARAMETERS[name][1]))
        value = f"np.float64({self.scalar('f', 1)})"
        if self.chance(0.4):  # These raise outside their domains.
            function = self.rng.choice(["math.sqrt({})", "math.log({} + 3)", "math.exp({} * 99)"])
            return self.line(f"{target} = {function.format(value)}")
        return self.line(f"{target} = {self.rounded(value, self.rng.choice(['np', 'math']))}")
