"""Loops in which few iterations do the work, or in which an early one must stop the rest."""

from differential.expressions import Counter


class SparseWriter:
    """Part of `FunctionWriter`."""

    def sparse(self):
        self.choose(
            (4, self.rare_inner_loop),
            (2, self.uneven_trips),
            (4, self.conditional_store),
            (1, self.error_before_an_endless_iteration),
            (1, self.scratch_of_any_size),
        )

    def rare(self):
        i = self.counters[0].name
        return self.rng.choice([f"o[{i}]", f"o[{i}]", f"o[{i}] and a[{i}] < 3", f"{i} % 997 == 1"])

    def rare_inner_loop(self):
        with self.each("n"):
            if self.chance(0.25):
                with self.block(f"if not ({self.rare()})"):
                    self.line("continue")
                return self.inner_work()
            with self.block(f"if {self.rare()}"):
                self.inner_work()
            if self.chance(0.3):
                with self.block("else"):
                    self.store()
        return None

    def inner_work(self):
        i = self.counters[0].name
        total = self.define("u", "0.0", "f")

        def summed():
            with self.each():
                j, dimension, *_ = self.counters[-1]
                term = f"{'b' if dimension == 'n' else 'v'}[{j}]"
                self.line(f"{total} += abs({term} - a[{i}]) * {self.leaf('f')}")

        self.choose(
            (3, summed),
            (2, self.for_range),
            (2, self.while_loop),
            (1, lambda: self.line(f"{total} = np.abs(b - a[{i}]).max()")),
        )
        self.line(f"d[{i}] = {total}")

    def uneven_trips(self):
        with self.each("n"):
            i, j = self.counters[0].name, self.fresh("i")
            total = self.define("u", f"a[{i}]", "f")
            is_while = self.chance(0.6)
            if is_while:
                self.line(f"{j} = 0")
            header = f"while {j} < W[{i}]" if is_while else f"for {j} in range(W[{i}])"
            with self.block(header, loop=True):
                if is_while:
                    self.line(f"{j} += 1")
                self.line(
                    f"{total} = {self.rng.choice([f'{j} - {total}', f'{total} + b[{j} % n]'])}"
                )
            self.line(f"d[{i}] = {total}")

    def conditional_store(self):
        if self.chance(0.15):
            return self.masked_update()
        with self.each("n"):
            i, j = self.counters[0].name, self.fresh("i")
            if self.chance(0.7):
                with self.block(f"if {self.rare() if self.chance(0.5) else self.condition()}"):
                    return self.store() if self.chance(0.8) else self.update_array()
            with self.block(f"for {j} in range(m)", Counter(j, "m"), loop=True):
                with self.block(f"if M[{i}, {j}]"):
                    return self.store()

    def error_before_an_endless_iteration(self):
        """In `E`, a 1 takes no step and so raises. A 0 never ends, but comes only after a 1."""
        i, value, count = self.fresh("i"), self.fresh("u"), self.fresh("u")
        with self.block(f"for {i} in range(n)"):
            self.line(f"{value}, {count} = E[{i}], 0")
            with self.block(f"while {value} != 1"):
                self.line(f"{value} = {value} // 2")
                self.line(f"{count} += 1")
            if self.chance(0.5):
                self.line(f"assert {count} > 0")
            result = self.rng.choice([f"12 // {count}", f"math.log({count})", f"a[n - {count}]"])
            self.line(f"d[{i}] = {result}")

    def scratch_of_any_size(self):
        """The size may be negative."""
        with self.each("n"):
            i, name = self.counters[0].name, self.fresh("w")
            size = self.rng.choice(["t", "t + 1", f"W[{i}] - 1", f"2 - {i}"])
            self.line(f"{name} = np.{self.rng.choice(['zeros', 'ones'])}({size})")
            self.line(f"{name}[:] += a[{i}]")
            self.line(f"d[{i}] = {name}.sum()")
