"""Shapes of loop that a vectorizer treats specially, and that chance alone would seldom write."""

import contextlib

from differential.expressions import Counter


class IdiomWriter:
    """Part of `FunctionWriter`."""

    def idiom(self):
        self.choose(
            (3, self.search),
            (2, self.compaction),
            (3, self.ragged),
            (3, self.divergent),
            (3, self.convolution),
            (2, self.delay),
            (2, self.induction),
            (2, self.flag),
            (3, self.product),
            (2, self.hashing),
            (2, self.array_accumulator),
            (2, self.private_array),
            (2, self.histogram),
            (5, self.recurrence),
            (3, self.elimination),
            (20, self.tangle),
        )

    def each(self, dimension=None):
        header, counter = self.range(dimension)
        return self.block(header, counter, loop=True)

    def recurrence(self):
        """Each element depends on its neighbours, as in scans and dynamic programming."""
        array = self.array("f", lambda x: x.writable and len(x.dimensions) < 3 and x.kind != "b")
        with contextlib.ExitStack() as nest:
            counters = {}
            for axis in self.rng.sample(range(len(array.dimensions)), len(array.dimensions)):
                d, i = array.dimensions[axis], self.fresh("i")
                forms = [(f"1, {d}", 1, 0), (f"1, {d} - 1", 1, 1), (f"{d} - 2, -1, -1", 0, 1)]
                bounds, below, above = self.rng.choice([*forms, (f"{d}", 1, 0), forms[0]])
                counters[axis] = Counter(i, d, below, above)
                nest.enter_context(self.block(f"for {i} in range({bounds})", counters[axis], True))

            def near(reach=1):
                ordered = (counters[axis] for axis in sorted(counters))
                steps = ((c.name, reach * self.rng.randint(-c.below, c.above)) for c in ordered)
                at = ", ".join(f"{i} + {n}" if n else i for i, n in steps).replace("+ -", "- ")
                return f"{array.name}[{at}]"

            other = self.leaf(array.kind)
            forms = [f"{near()} + {other}", f"{near()} - {near()} + {other}", f"{near()} * {other}"]
            forms += [f"max({near()}, {other})", f"min({near()}, {near()}, {near()}) + {other}"]
            forms += [f"{near()} + 1 if {self.condition(0)} else max({near()}, {near()})"]
            self.line(f"{near(0)} {self.rng.choice(['=', '=', '+='])} {self.rng.choice(forms)}")
            if self.chance(0.4):
                self.scalar_statement()

    def tangle(self):
        """Short statements on two arrays and two scalars, with dependences in every direction."""
        rng, i, j = self.rng, self.fresh("i"), self.fresh("i")
        arrays = rng.choice(["a", "ab", "ab", "A", "aA", "aA", "S", "aS", "vA"])
        scalars = [self.define("s", "a[0]", "f") for _ in range(rng.choice([0, 1, 1, 2]))]
        inner = "n" if "S" in arrays else "m"

        def cell(depth):
            def at(counter, deep):
                if not deep or self.chance(0.12):
                    return rng.choice(["0", "1", "-1", "t"])
                return counter + rng.choice(["", "", "", " - 1", " - 1", " + 1"])

            name, row, column = rng.choice(arrays), at(i, True), at(j, depth > 1)
            if name == "S" and self.chance(0.3):
                row, column = column, row
            return (
                f"{name}[{row if name in 'ab' else column if name == 'v' else f'{row}, {column}'}]"
            )

        def value(depth):
            return rng.choice(scalars) if scalars and self.chance(0.3) else cell(depth)

        def statement(depth):
            x, y, target = value(depth), value(depth), value(depth)
            forms = [f"= {x}", f"= {x} + {y}", f"+= {x}", f"+= {x} * {y}", f"-= {x}", f"*= {x}"]
            forms += [
                f"= max({x}, {y})",
                f"= max({target}, {x})",
                f"= {x} * 0.5 + {i}",
                f"= {x} - 1",
            ]
            guarded = self.chance(0.2)
            test = f"if {rng.choice([x, i])} {rng.choice('<>')} {rng.choice([target, '1'])}"
            with self.block(test) if guarded else contextlib.nullcontext():
                self.line(f"{target} {rng.choice(forms)}")

        def over(counter, d):
            bounds = [f"1, {d} - 1", f"{d} - 1", f"{d} - 2, -1, -1", f"1, {d} - 1, 2"]
            bounds += [i, f"{i}, n - 1"] * (counter == j and d == "n")
            return self.block(f"for {counter} in range({rng.choice(bounds)})")

        with over(i, "n"):
            if arrays.islower():
                for _ in range(rng.randint(1, 4)):
                    statement(1)
                return
            for _ in range(rng.choice([1, 1, 1, 2])):
                if self.chance(0.3):
                    statement(1)
                with over(j, inner):
                    for _ in range(rng.choice([1, 1, 2, 3])):
                        statement(2)
            if self.chance(0.3):
                statement(1)

    def elimination(self):
        """Three loops over one square matrix, as in factorizations and shortest paths."""
        with contextlib.ExitStack() as nest:
            for _ in range(self.rng.choice([2, 3, 3])):
                nest.enter_context(self.each("n"))
            names = [counter.name for counter in self.counters if counter.dimension == "n"]
            cell, x, y = ("S[{}, {}]".format(*self.rng.sample(names, 2)) for _ in range(3))
            forms = [f"{cell} -= {x} * {y}", f"{cell} = min({cell}, {x} + {y})", f"{cell} = {x}"]
            forms += [f"a[{names[0]}] -= {x} * a[{names[1]}]", f"{cell} += {x} * 0.5"]
            self.line(self.rng.choice(forms))

    def search(self):
        best = self.define("s", self.rng.choice(["np.inf", "-np.inf", "a[0]", "0.0"]), "f")
        where = self.define("s", "-1", "i")
        with self.each():
            value = self.define("u", self.scalar("f", 1), "f")
            with self.block(f"if {value} {self.rng.choice(['<', '>', '<=', '>='])} {best}"):
                self.line(f"{best} = {value}")
                if self.chance(0.8):
                    self.line(f"{where} = {self.counters[-1].name}")
                if self.chance(0.15):
                    self.line("break")

    def compaction(self):
        count = self.define("s", "0", "i", writable=False)
        dimension = self.dimension()
        out = self.allocate((dimension,))
        kind = self.variables[-1].kind
        with self.each(dimension), self.block(f"if {self.condition()}"):
            self.line(f"{out}[{count}] = {self.scalar(kind, 1)}")
            self.line(f"{count} += 1")

    def ragged(self):
        with self.each("n"):
            i, j = self.counters[-1].name, self.fresh("i")
            self.accumulator()
            total = self.variables[-1]
            bounds = [f"p[{i} - 1], p[{i}]", f"p[{i}]", f"max(0, {i} - 2), min(n, {i} + 2)"]
            bounds += [f"{i}, n, 2", f"p[{i}], -1, -1", f"{i} % 2, n, {i} + 1"]
            with self.block(f"for {j} in range({self.rng.choice(bounds)})", Counter(j, "n"), True):
                self.accumulate()
                if self.chance(0.4):
                    self.scalar_statement()
            self.store(total)

    def divergent(self):
        with self.each():
            value = self.define("u", f"np.float64({self.scalar('f', 1)})", "f")
            count = self.define("u", "0", "i", writable=False)
            state = self.variables[-2:]
            with self.block(f"while {count} < {self.rng.choice('47t')} and {value} < 6", loop=True):
                self.line(f"{count} += 1")
                self.line(f"{value} = {value} * {self.rng.choice(['2', '0.5'])} + {self.leaf('f')}")
                if self.chance(0.4):
                    self.scalar_statement()
            self.store(self.rng.choice(state))

    def convolution(self):
        source = self.find("f", lambda x: x.dimensions in [("n",), ("n", "m")])
        with self.each("n"):
            i, j = self.counters[-1].name, self.fresh("i")
            total = self.define("u", self.rng.choice(["0.0", "a[0]"]), "f")
            variable = self.variables[-1]
            with self.block(f"for {j} in range({self.rng.choice(['-1, 2', '3', '-2, 1', 't'])})"):
                at = self.rng.choice([f"{i} + {j}", f"{i} - {j}"])
                rest = f", {self.index('m')}" * (len(source.dimensions) - 1)
                weight = self.rng.choice([f"a[{j}]", f"({j} + 2)", "0.5"])
                test = self.rng.choice([f"0 <= {at} < n", f"{at} < n"])
                with self.block(f"if {test}"):
                    self.line(f"{total} += {source.name}[{at}{rest}] * {weight}")
            self.store(variable)

    def delay(self):
        older, newer = (self.define("s", self.leaf("f"), "f") for _ in range(2))
        with self.each():
            self.store(self.variables[-self.rng.randint(1, 2)])
            self.line(f"{older}, {newer} = {newer}, {self.scalar('f', 1)}")

    def induction(self):
        at = self.define("s", self.rng.choice(["0", "0", "1", "n * m - 1"]), "i", writable=False)
        with self.each("n"), self.each("m"):
            step = f"{at} {self.rng.choice(['+=', '+=', '-='])} 1"
            access = f"F[{at}] {self.operator('f')} {self.scalar('f', 1)}"
            for line in self.rng.sample([step, access], 2):
                self.line(line)

    def flag(self):
        start = self.rng.choice([True, False])
        flag = self.define("s", start, "b", writable=False)
        with self.each():
            test = f"bool({self.condition(0)})"
            if self.chance(0.5):
                self.line(f"{flag} = {flag} {'and' if start else 'or'} {test}")
            else:
                with self.block(f"if {test}"):
                    self.line(f"{flag} = {not start}")
                    if self.chance(0.3):
                        self.line("break")
            if self.chance(0.4):
                with self.block(f"if {flag}"):
                    self.store()

    def product(self):
        """A sum of products in a nest, in any order of its loops."""
        self.allocate(self.rng.choice([("n",), ("n", "n"), ("n", "m"), ("m",)]))
        out = self.variables[-1] if self.chance(0.7) else self.target()
        dimensions = [*out.dimensions[:2], self.rng.choice("nm")]
        self.rng.shuffle(dimensions)
        self._nest(dimensions, out)

    def _nest(self, dimensions, out):
        if dimensions:
            with self.each(dimensions[0]):
                return self._nest(dimensions[1:], out)
        arrays = [self.array("f", lambda x: x is not out or x.name == "A") for _ in range(3)]
        factors = [self.element(x) for x in arrays[: self.rng.choice([2, 2, 3])]]
        factors += [self.leaf("f")] * self.chance(0.3)
        return self.line(
            f"{self.element(out)} {self.rng.choice(['+=', '-='])} {' * '.join(factors)}"
        )

    def hashing(self):
        """Integers near and beyond 64 bits."""
        start = self.rng.choice(["7", "np.uint64(7)", "np.int32(7)", "np.uint8(7)", "2**61"])
        h = self.define("s", start, "i", writable=False)
        with self.each():
            term = f"int({self.leaf('i')}) % 8"
            forms = [f"{h} * 31 + {term}", f"({h} << 7) ^ {term}", f"{h} + {h} // 2 - {term}"]
            if not start.startswith("np"):
                forms += [f"({h} * 1103515245 + 12345) % 2**31", f"{h} + 2**60 * ({term})"]
                forms += [f"({h} * 6364136223846793005 + {term}) & (2**64 - 1)"]
            self.line(f"{h} = {self.rng.choice(forms)}")
            if self.chance(0.5):
                self.line(f"k[{self.index('n')}] = {h} % 100")

    def array_accumulator(self):
        name = self.define("w", "np.zeros(m)", "f", ("m",))
        with self.each("n"):
            value = self.whole(("m",), "f", 1)
            forms = [f"{name} += {value}", f"{name} = {name} + {value}"]
            forms += [
                f"{name} = np.maximum({name}, {value})",
                f"{name}[:] = {name} * 0.5 + {value}",
            ]
            self.line(self.rng.choice(forms))
            if self.chance(0.4):
                self.update_array()

    def private_array(self):
        with self.each("n"):
            name = self.define("w", f"np.{self.rng.choice(['empty', 'zeros'])}(m)", "f", ("m",))
            own = self.variables.pop()
            j = self.fresh("i")
            with self.block(f"for {j} in range(m)", Counter(j, "m"), loop=True):
                self.line(f"{name}[{j}] = {self.scalar('f', 1)}")
            self.variables.append(own)
            self.loop() if self.chance(0.5) else self.update_array()

    def histogram(self):
        self.allocate(("m",))
        bins = self.variables[-1]
        with self.each("n"):
            at = self.rng.choice([f"q[{self.index('n')}]", f"int({self.scalar('f', 1)}) % m"])
            cell = f"{bins.name}[{self.define('u', at, 'i', writable=False)}]"
            value = self.leaf(bins.kind)
            forms = [f"{cell} += {value}", f"{cell} += 1", f"{cell} = max({cell}, {value})"]
            self.line(self.rng.choice([*forms, f"{cell} = {value}", f"{cell} *= {value}"]))
            if self.chance(0.3):
                self.scalar_statement()
