"""Lists passed to library functions, and loops that are rewritten before they vectorize."""

_OF_ONE = """sum prod mean std var min max argmin argmax any all cumsum cumprod sort unique median
abs sign square negative floor isfinite diff flip ravel transpose count_nonzero flatnonzero ptp
nansum nanmax asarray array copy atleast_1d atleast_2d squeeze diag size ndim shape zeros_like
hstack vstack stack column_stack concatenate trapezoid average linalg.norm add.reduce"""
_WITH_OPTIONS = """
roll({0}, t); tile({0}, 2); repeat({0}, 2); pad({0}, 1); clip({0}, 0, 2); take({0}, [0, -1])
sum({0}, axis=0); mean({0}, -1); max({0}, axis=0, keepdims=True); diff({0}, 2); sort({0}, axis=0)
append({0}, 1); insert({0}, 0, 2); delete({0}, 0); reshape({0}, -1); expand_dims({0}, 0)
array({0}, dtype=float); full_like({0}, 3); percentile({0}, 50); array_split({0}, 2)[1]
add({0}, {1}); maximum({0}, 1); multiply({0}, a[0]); less({0}, {1}); dot({0}, {1}); outer({0}, {1})
where({0}, {1}, 0); isin({0}, {1}); append({0}, {1}); concatenate([{0}, {1}]); array_equal({0}, {1})
convolve({0}, [1, 2]); searchsorted([0, 1, 5], {0}); interp(0.5, [0, 1, 2], {2})
polyval([1, 2], {0}); r_[{2}, 1]; r_[*{2}, g]; c_[{2}, {2}]; choose([0, 1, 0], [{2}, 5])
select([k > 0, k > 1, k < 9], {2}); choose(p % 3, {2}); result_type(*{2}).itemsize; diag({2})
"""
_DRAWS = "random()", "normal(1, 2)", "integers(0, n)", "exponential()", "poisson(3)"


class LibraryWriter:
    """Part of `FunctionWriter`."""

    def library_lists(self):
        lists = [self.define("l", self.list_of_items(), "f") for _ in range(self.rng.randint(1, 2))]
        names = [f"{name}({{0}})" for name in _OF_ONE.split()]
        calls = [x.strip() for x in _WITH_OPTIONS.strip().replace("\n", ";").split(";")]
        call = self.rng.choice(self.rng.choice([names, calls]))
        self.variables = [x for x in self.variables if x.name not in lists]
        self.result("np." + call.format(lists[0], lists[-1], self.three_items("g")))

    def mixed_item(self, item):
        other = self.rng.choice(["1", "0", "2.5", "True", "300", "-1"])
        return self.rng.choice(
            [item, f"{item} if {item} > 1 else {other}", f"max({item}, {other})"]
        )

    def three_items(self, source):
        items = (self.mixed_item(f"{source}[{at}]") for at in (0, 1, -1))
        return f"[{', '.join(items)}]"

    def list_of_items(self):
        source, test = self.rng.choice("gkap"), self.rng.choice(["", " if e > 1", " if e > 99"])
        return self.pick(
            *[f"[{self.mixed_item('e')} for e in {source}{test}]"] * 3,
            f"[{self.pick('(e, 1)', '[e, e]', 'v * e')} for e in {source}{test}]",
            f"[row for row in {self.pick('A', 'K', 'G')} if row[0] > 0]",
            self.three_items(source),
            f"{self.pick('a', 'p', 'A')}.tolist()",
        )

    def rewritten_loops(self):
        self.line("rng = np.random.default_rng(t)")
        usual, total = self.rng.choice(_DRAWS), self.define("s", "0.0", "f")
        draws = self.chance(0.6)

        def number():
            drawn = f"rng.{usual if self.chance(0.9) else self.rng.choice(_DRAWS)}"
            drawn = f"int({drawn})" if "integers" in drawn else drawn  # It must not widen arrays.
            return drawn if draws and self.chance(0.7) else self.pick("a[i]", "0.5", "i")

        with self.block(f"for i in range({self.pick('n', '1, n', 't, n')})"):
            starts = "A[i]", "A[i].copy()", "v", f"v * {number()}", "np.zeros_like(v)", "A[i][::-1]"
            self.line(f"e, w = {self.pick(*starts)}, {self.pick(*starts)}")
            trips = self.pick("3", "7", "t", "1, m", "i", "p[i]")
            with self.block(f"for j in range({trips})"):
                for _ in range(self.rng.randint(1, 2)):
                    self.line(self.rebinding(number))
            self.line(
                self.pick("A[i] = e", "d[i] = e[0] - w[-1]", f"d[i] = {number()}", "v[0] = 1")
            )
            self.line(f"{total} += {self.pick('e.sum()', 'w @ e', number())}")
        self.result("rng.random()")

    def rebinding(self, number):
        return self.pick(
            *[f"e = e / 2 + {number()}", f"w = np.abs(e) - w * {number()}"] * 2,
            *("e, w = w, e", "e, w = w[::-1], e + w", "e = w", "e = A[i]", "w[0] += 1", "e *= 0.5"),
            *("if e[0] > 0: e = -e", "if w[0] > 1: break", f"d[i] += e[0] * {number()}"),
        )
