"""Arithmetic at the edges: integers near 2**53 and 2**63, and powers of special floats."""

_EDGES = ("2**53", "(2**53 + 1)", "2**62", "(2**63 - 1)", "(-2**63)", "2**31", "1_000_000_007")
_FLOAT_EDGES = ("2.0**53", "2.0**63", "(-2.0**63)", "1.7e18", "0.5")
_EXPONENTS = ("0.5", "0.5", "0.5", "-0.5", "-1", "-1.0", "0", "1", "2", "2.0", "3", "-2", "1.5")


class ExtremeWriter:
    """Part of `FunctionWriter`."""

    def long_integers(self):
        self.choose(
            (6, self.long_arithmetic),
            (3, self.long_comparison),
            (1, self.long_counter),
            (1.5, self.unsigned_index),
            (1.5, self.huge_step),
            (0.7, self.long_arange),
        )

    def long_element(self):
        element = f"{self.rng.choice('LLJ')}[{self.counters[0].name}]"
        return f"int({element})" if self.chance(0.85) else element

    def long_value(self, depth):
        if depth <= 0:
            return self.long_element()
        rng, v = self.rng, self.long_value(depth - 1)
        small = rng.choice(["(-1)", "(-1)", "1", "2", "3", "(-7)", "t", self.counters[-1].name])
        other = rng.choice([small, small, rng.choice(_EDGES), self.long_element()])
        return self.choose(
            (3, lambda: rng.choice([f"(-{v})", f"abs({v})", f"(~{v})"])),
            (5, lambda: f"({v} {rng.choice(['//', '%', '+', '-', '*'])} {other})"),
            (1, lambda: f"({other} {rng.choice(['//', '%', '-'])} {v})"),
            (1, lambda: f"({v} * {self.long_element()} % {rng.choice(_EDGES)})"),
            (1, lambda: f"({v} {rng.choice(['<<', '>>'])} {rng.choice(['1', '11', '63', '64'])})"),
            (1, lambda: f"({v} {rng.choice('&|^')} {other})"),
            (1, lambda: f"{rng.choice(['min', 'max'])}({v}, {other})"),
            (0.5, lambda: rng.choice([f"({v} ** 2)", f"divmod({v}, {other})[{rng.choice('01')}]"])),
            (0.5, lambda: rng.choice([f"int(float({v}))", f"round({v} / 1)", f"pow({v}, 2, 97)"])),
        )

    def long_arithmetic(self):
        total = self.define("s", "0", "i") if self.chance(0.25) else None
        with self.each("n"):
            i, v = self.counters[0].name, self.long_value(self.rng.choice([0, 1, 1, 1, 2]))
            divisor = self.rng.choice(["3", "10**9", "(2**53 + 1)", self.long_element()])
            forms = [f"d[{i}] = {v}", f"I[{i}] = {v}", f"I[{i}] = {v} % 1000"]
            forms += [f"d[{i}] = {v} / {divisor}"]
            if total:
                forms = [f"{total} += {v}", f"{total} = max({total}, {v})", f"{total} -= {v}"]
            self.line(self.rng.choice(forms))

    def long_comparison(self):
        count = self.define("s", "0", "i")
        with self.each("n"):
            v = self.fresh("u")
            self.line(f"{v} = {self.long_value(self.rng.choice([0, 0, 1]))}")
            others = [f"float({v})", f"{v} * 1.0", f"float({self.long_element()})"]
            others += [self.rng.choice(_FLOAT_EDGES), self.rng.choice(_EDGES), self.long_element()]
            left, right = self.rng.sample([v, self.rng.choice(others)], 2)
            with self.block(f"if {left} {self.rng.choice(['==', '!=', '<', '<=', '>'])} {right}"):
                self.line(self.rng.choice([f"{count} += 1", f"d[{self.counters[0].name}] = 9"]))

    def long_counter(self):
        start, i = self.rng.choice([*_EDGES, "H"]), self.fresh("i")
        value = self.rng.choice([f"{i} / 3", f"{i} % 10", f"{i} == float({i})", f"-{i}"])
        first = f"{start} - {self.rng.choice(['n', '2', '0'])}"
        with self.block(f"for {i} in range({first}, {first} + n)"):
            self.line(f"d[{i} - ({first})] = {value}")

    def unsigned_index(self):
        with self.each("n"):
            i = self.counters[0].name
            at = self.rng.choice([f"U[{i}]"] * 3 + [f"U[{i}] - 1", f"int(U[{i}])", f"L[{i}]"])
            forms = [f"a[{at}] += 1", f"d[{i}] = a[{at}]", f"a[{at}] = {i}", f"d[{i}] = A[{at}, 0]"]
            self.line(self.rng.choice([*forms, f"d[{i}] = a[{at}:].sum()"]))

    def huge_step(self):
        with self.each("n"):
            i, j = self.counters[0].name, self.fresh("i")
            bounds = [f"{i}, n, H", f"{i}, min(H, n), H", f"{i}, -1, -H", f"{i}, n, {_EDGES[3]}"]
            if self.chance(0.25):
                return self.line(f"d[{i}] = a[{i}::{self.rng.choice(['H', '-H'])}].sum()")
            with self.block(f"for {j} in range({self.rng.choice(bounds)})"):
                return self.line(self.rng.choice([f"d[{j}] += 1", f"d[{i}] += a[{j}]"]))

    def long_arange(self):
        step = self.rng.choice(["86_400 * 10**9", "2**53", "(2**55 + 1)", "10**17"])
        count = self.rng.choice(["t", "7", "min(n, 9)", "365" if "400" in step else "30"])
        values = f"np.arange(0, {count} * {step} + {self.rng.choice('011')}, {step})"
        self.define("s", self.rng.choice([f"len({values})", f"({values} % 1000).sum()"]), "i")

    def special_powers(self):
        """The results go to `z`, since their last digits may vary."""
        exponent = self.rng.choice(_EXPONENTS)
        if self.chance(0.3):
            exponent = self.rng.choice([exponent, exponent, "r", "x"])
            forms = [f"y ** {exponent}", f"np.power(y, {exponent})", f"(y * 2) ** {exponent} * 2"]
            return self.line(f"z[:] = {self.rng.choice(forms)}")
        with self.each("n"):
            i = self.counters[0].name
            base = self.rng.choice([f"y[{i}]", f"y[{i}]", f"float(y[{i}])", f"abs(float(y[{i}]))"])
            exponent = self.rng.choice([exponent, exponent, f"r[{i}]", f"float(r[{i}])", "x", "t"])
            forms = [f"{base} ** {exponent}"] * 5 + [f"(y[{i}:{i} + 1] ** {exponent})[0]"]
            forms += [f"{name}({base}, {exponent})" for name in ("pow", "math.pow", "np.power")]
            return self.line(f"z[{i}] = {self.rng.choice(forms)}")

    def special_products(self):
        """Sums in which a factor that is infinite, or zero, is the same for every term."""
        with self.each("n"):
            i = self.counters[0].name
            if self.chance(0.5):
                return self.line(f"d[{i}] = (y[{i}] * A[{i}] * v).sum()")
            total = self.define("u", "0.0", "f")
            with self.each("m"):
                j = self.counters[1].name
                self.line(f"{total} += A[{i}, {j}] * v[{j}] {self.rng.choice('**/')} y[{i}]")
            return self.line(f"d[{i}] = {total}")
