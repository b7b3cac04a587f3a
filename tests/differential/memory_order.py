"""Functions whose results depend on how arrays are laid out in memory, or share it.

All operands of an op come from one array, since NumPy leaves the order open when theirs differ.
"""

import contextlib

_STEPS = (
    *("{w} * 2 + 1", "{w}.T * 2 + 1", "{w}.T * 2 + 1", "{w}.T", "-{w}", "{w} + {w}", "{w}.copy()"),
    *("{w}.T.copy('K')", "np.copy({w}.T)", "np.zeros_like({w}) + {w}", "{w}[::-1] * 2"),
    *("np.where({w} > 0, {w}, 0)", "np.asfortranarray({w})", "{w}.T.astype({w}.dtype)"),
    *("np.cumsum({w}, axis=0)", "np.maximum({w}.T, 0)"),
)


class MemoryOrderWriter:
    """Part of `FunctionWriter`."""

    def memory_order(self):
        start = self.rng.choice(["S", "S.T", "A", "C.T", "np.asfortranarray(A)", "A * 2"])
        name = self.define("w", start, "f", writable=False)
        for _ in range(self.rng.randint(1, 2)):
            header = self.rng.choice([None, "for _ in range(t)", "for _ in range(3)", "if x > 0"])
            with self.block(header) if header else contextlib.nullcontext():
                self.line(f"{name} = {self.rng.choice(_STEPS).format(w=name)}")
        self.observe_order(name)

    def reused_buffer(self):
        """A comprehension whose items may all be one array, which each of them changes."""
        state = self.define("w", "np.zeros(m)", "f", ("m",))
        items = [state, f"{state}[::-1]", f"{state}.copy()", f"{state} * 2", f"{state}[0]"]
        with self.block("def step(i)"):
            self.line(f"{state}[:] {self.rng.choice(['+=', '='])} a[i % n]")
            self.line(f"return {self.rng.choice(items)}")
        collect = self.rng.choice(["np.array", "np.stack", "sum"])
        count = self.rng.choice(["n", "20"])
        self.define("w", f"{collect}([step(i) for i in range({count})])", "f")

    def observe_order(self, name):
        if self.chance(0.5):
            view = self.rng.choice(["reshape(-1)", "ravel()", "T.reshape(-1)"])
            self.line(f"{name}.{view}[:1] = 99")
        else:
            form = self.rng.choice(["ravel('K')", "flatten('K')", "ravel('A')"])
            self.define("w", f"{name}.{form}", "f", writable=False)
