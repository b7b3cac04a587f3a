"""Scalars whose type differs between paths, and uses of them that tell the types apart."""

import contextlib

_PYTHON_NUMBERS = (
    *("0", "0", "1", "3", "(-1)", "100", "200", "300", "70000", "2**40", "(2**53 + 1)"),
    *("0.0", "0.0", "0.1", "1.5", "(-0.0)", "1e10", "math.inf", "(-math.inf)", "True", "False"),
)
_NUMPY_NUMBERS = ("np.float32(0.1)", "np.uint8(200)", "np.int8(-100)", "np.float64(2)", "np.True_")
_USES = (
    *("{v}", "{v}", "{v} + {v}", "{v} + {v}", "{v} * {v}", "{v} * 100", "{v} + 100", "{v} - 3"),
    *("{v} + 0.1", "{v} * 0.1", "{v} / 3", "{v} // 2", "{v} % 7", "{v} ** 2", "abs({v})"),
    *("0 - {v}", "1 / {v}", "7 // {v}", "{v} == 0.1", "{v} + 1 > {v}", "{v} + 2**24 + 1"),
    *("{v} + {w}", "{v} + {w}", "{v} * {w}", "{v} < {w}", "{v} == {w}", "{v} - 1 - {w}"),
    *("float({v})", "int({v}) % 1000", "round({v} * 1)", "(g[:2] * {v}).sum()"),
    *("np.sqrt(abs({v}))", "np.maximum({v}, {w})"),
)
_INTEGER_USES = ("{v} << 6", "~{v}", "-{v}", "{v} & 255", "a[{v} % 2]")


class MixedTypeWriter:
    """Part of `FunctionWriter`."""

    def mixed_types(self):
        self.choose(
            (5, self.mixed_in_one_iteration),
            (4, self.mixed_between_iterations),
            (2, self.mixed_search),
            (2, self.mixed_without_a_loop),
        )

    def numpy_scalar(self):
        if self.chance(0.08):
            return self.rng.choice(_NUMPY_NUMBERS)
        if len(self.counters) > 1 and self.chance(0.7):
            return f"G[{self.counters[0].name}, {self.counters[1].name}]"
        at = self.counters[0].name if self.counters else self.rng.choice("01")
        element = f"{self.rng.choice('gggh')}[{at}{' - 1' * self.chance(0.15)}]"
        return f"({element} > 0)" if self.chance(0.1) else element

    def python_scalar(self):
        i = self.counters[-1].name if self.counters else "t"
        return self.choose(
            (12, lambda: self.rng.choice(_PYTHON_NUMBERS)),
            (3, lambda: self.rng.choice([i, "t", "x", f"({i} == 0)", f"({i} % 2 == 1)"])),
            (1, lambda: f"{self.rng.choice(['int', 'float', 'bool'])}({self.numpy_scalar()})"),
        )

    def unlike_pair(self):
        other = self.python_scalar() if self.chance(0.8) else self.numpy_scalar()
        first = self.numpy_scalar() if self.chance(0.9) else self.python_scalar()
        return self.rng.sample([first, other], 2)

    def mixed_test(self):
        i = self.counters[-1].name if self.counters else "t"
        return self.rng.choice([f"{self.numpy_scalar()} > 1", f"{i} % 2 == 0", f"{i} > 0"])

    def joined(self):
        """An expression that is one of its operands."""
        p, q = self.unlike_pair()
        if self.chance(0.12):
            q = self.joined()
        forms = [f"min({p}, {q})", f"max({p}, {q})", f"({p} if {self.mixed_test()} else {q})"] * 2
        forms += [f"({p} or {q})", f"({p} and {q})", f"max({p}, {q}, {self.python_scalar()})"]
        return self.rng.choice(forms)

    def joined_variable(self):
        name = self.fresh("u")
        if self.chance(0.65):
            self.line(f"{name} = {self.joined()}")
            return name
        p, q = self.unlike_pair()
        has_else = self.chance(0.5)
        if not has_else:
            self.line(f"{name} = {q}")
        with self.block(f"if {self.mixed_test()}"):
            self.line(f"{name} = {p}")
        if has_else:
            with self.block("else"):
                self.line(f"{name} = {q}")
        return name

    def telling_use(self, name):
        whole = "." not in "".join(self.lines) and self.profile.kind("g") in "bi"
        form = self.rng.choice(_USES + _INTEGER_USES * whole)
        return form.format(v=name, w=self.joined() if self.chance(0.3) else self.numpy_scalar())

    def consume(self, name, total):
        """Make a use of a variable visible, in an array or in the variable `total`."""
        use, i = self.telling_use(name), self.counters[0].name
        roll = self.rng.random()
        if roll < 0.5:
            self.line(f"{self.rng.choice('dddI')}[{i}] = {use}")
        elif roll < 0.8:
            self.line(f"{total} += {use}")
        elif roll < 0.97:
            with self.block(f"if ({use}) > {self.rng.choice(['0', '1', '100', '0.1'])}"):
                self.line(f"{total} += 1")
        else:
            self.line(f"print({use})")

    @contextlib.contextmanager
    def over_elements(self):
        with self.each("n"), self.each("m") if self.chance(0.15) else contextlib.nullcontext():
            yield

    def mixed_in_one_iteration(self):
        total = self.define("s", self.rng.choice(["0", "0", "0.0"]), "f")
        with self.over_elements():
            name = self.joined_variable()
            for _ in range(self.rng.choice([1, 1, 2])):
                self.consume(name, total)

    def mixed_between_iterations(self):
        total = self.define("s", "0", "f")
        s = self.define("s", self.python_scalar(), "f")
        with self.over_elements():
            if self.chance(0.4):
                self.consume(s, total)
            value = self.joined() if self.chance(0.3) else self.numpy_scalar()
            forms = [f"+= {value}"] * 3 + [f"= {value}", f"= {s} or {value}", f"= {value} - {s}"]
            forms += [f"= min({s}, {value})", f"= max({value}, {s})", f"= max({s} + {value}, 0)"]
            update = f"{s} {self.rng.choice(forms)}"
            if self.chance(0.4):
                with self.block(f"if {self.mixed_test()}"):
                    self.line(update)
                if self.chance(0.3):
                    with self.block("else"):
                        self.line(f"{s} = {self.python_scalar()}")
            else:
                self.line(update)
            if self.chance(0.3):
                self.consume(s, total)
        if self.chance(0.5):
            self.define("s", self.telling_use(s), "f")

    def mixed_search(self):
        start, relation = self.rng.choice(
            [("math.inf", "<"), ("-math.inf", ">"), ("0", ">"), ("-1", ">="), ("0.0", ">")]
        )
        best, where = self.define("s", start, "f"), self.define("s", "-1", "i")
        with self.each("n"):
            i = self.counters[-1].name
            element = f"{self.rng.choice('gL')}[{i}]"
            with self.block(f"if {element} {relation} {best}"):
                self.line(f"{best} = {element}")
                self.line(f"{where} = {i}")
        if self.chance(0.3):
            self.define("s", self.telling_use(best), "f")

    def mixed_without_a_loop(self):
        self.define("s", self.telling_use(self.joined_variable()), "f")
