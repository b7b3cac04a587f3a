"""Calls of NumPy with its optional arguments, given by keyword and by position.

A signature lists a function's optional parameters in order, with a `*` before those that only a
keyword can give.
"""

_UFUNC = "out * where casting order dtype"
_ELEMENTWISE = {
    **dict.fromkeys(["np.add({X}, {Y}", "np.multiply({X}, {Y}", "np.maximum({X}, {Y}"], _UFUNC),
    **dict.fromkeys(["np.less({X}, {Y}", "np.subtract({X}, 1", "np.divide({X}, 2"], _UFUNC),
    **dict.fromkeys(["np.abs({X}", "np.negative({X}", "np.square({X}", "np.floor({X}"], _UFUNC),
    **dict.fromkeys(["np.clip({X}, 0, 2", "{X}.clip(0, 2", "np.clip({X}, None, {Y}"], _UFUNC),
    **dict.fromkeys(["np.round({X}", "{X}.round("], "decimals out"),
}
_REDUCTIONS = {
    **dict.fromkeys(["sum", "prod"], "axis dtype out keepdims initial where"),
    **dict.fromkeys(["max", "min"], "axis out keepdims initial where"),
    **dict.fromkeys(["any", "all"], "axis out keepdims * where"),
    **dict.fromkeys(["argmax", "argmin"], "axis out * keepdims"),
    **dict.fromkeys(["add.reduce", "maximum.reduce"], "axis dtype out keepdims initial where"),
    "mean": "axis dtype out keepdims * where",
    "var": "axis dtype out ddof keepdims * where",
}
_OTHERS = {
    "{X}.astype({T}": "order casting subok copy",
    "np.array({X}": "dtype * copy order ndmin",
    "np.asarray({X}": "dtype order * copy",
    "np.ascontiguousarray({X}": "dtype",
    "np.zeros_like({X}": "dtype order subok shape",
    "np.full_like({X}, 2.5": "dtype order subok shape",
    "np.reshape({X}, (m, n)": "order",
    "{X}.reshape(-1": "* order",
    "np.nan_to_num({X}": "copy nan",
    "np.eye(n, m": "k dtype order",
    **dict.fromkeys(["np.zeros((n, m)", "np.ones((n, m)", "np.full((n, m), 2.5"], "dtype order"),
    **dict.fromkeys(["np.copy({X}", "{X}.copy(", "np.ravel({X}", "{X}.ravel("], "order"),
    "{X}.flatten(": "order",
}
_DTYPES = ("np.float64", "np.float32", "float", "int", "np.int32", "'i2'", "bool", "complex")
_VALUES = {
    "axis": ("None", "0", "1", "-1"),
    "casting": ("'same_kind'", "'unsafe'", "'unsafe'", "'safe'", "'no'", "'equiv'"),
    "copy": ("True", "False", "None", "0", "1"),
    "ddof": ("0", "1"),
    "decimals": ("0", "1", "-1"),
    "dtype": ("None", *_DTYPES),
    "initial": ("0", "1", "5", "t"),
    "k": ("0", "1", "-1"),
    "keepdims": ("False", "True", "1", "0"),
    "nan": ("0.0", "2.0"),
    "ndmin": ("0", "3"),
    "order": ("'C'", "'F'", "'K'", "'A'", "'f'", "'c'", "'k'", "None"),
    "out": ("None",),
    "shape": ("None", "(m, n)", "3"),
    "subok": ("True", "False"),
    "where": ("True", "M", "M", "M[0]", "A > 0", "False"),
}


class KeywordWriter:
    """Part of `FunctionWriter`."""

    def keywords(self):
        self.choose(
            (4, self.elementwise_call),
            (4, self.reduction_call),
            (4, self.conversion_call),
            (1, self.scan_or_product_call),
            (1.5, self.call_on_rows),
            (1.5, self.unusual_form),
        )

    def matrix(self):
        return self.rng.choice(["A", "A", "B", "K", "C.T", "(A * 2)"])

    def call(self, head, signature, **fixed):
        """`head` with some optional arguments and the closing bracket. `fixed` ones are given."""
        names = signature.replace("* ", "").split()
        chosen = {*self.rng.sample(names, min(len(names), self.rng.randint(1, 2))), *fixed}
        positional = signature.partition("*")[0].split()
        count = self.rng.randint(0, len(positional)) if self.chance(0.4) else 0
        arguments = []
        for at, name in enumerate(names):
            value = fixed.get(name) or self.rng.choice(_VALUES[name])
            if at < count:
                arguments.append(value)
            elif name in chosen:
                arguments.append(f"{name}={value}")
        head = head.format(X=self.matrix(), Y=self.matrix(), T=self.rng.choice(_DTYPES))
        return head + ("" if head.endswith("(") else ", ") + ", ".join(arguments) + ")"

    def result(self, value):
        return self.define("w", value, "f", writable=False)

    def elementwise_call(self):
        head, signature = self.rng.choice(list(_ELEMENTWISE.items()))
        if self.chance(0.7):
            self.result(self.call(head, signature, out=self.rng.choice(["A", "B", "K", "C.T"])))
        else:  # Without `out`, what `where` leaves out is not initialised.
            self.result(self.call(head, signature.replace(" where", "")))

    def reduction_call(self):
        name, signature = self.rng.choice(list(_REDUCTIONS.items()))
        head = f"np.{name}({{X}}" if "." in name or self.chance(0.5) else f"{{X}}.{name}("
        fixed = {}
        if self.chance(0.3):
            out = self.rng.choice("Ik" if name.startswith("arg") else "ack")
            fixed = {"axis": "1", "out": out, "keepdims": "False"}
        self.result(self.call(head, signature, **fixed))

    def conversion_call(self):
        name = self.result(self.call(*self.rng.choice(list(_OTHERS.items()))))
        if self.chance(0.6):
            self.observe_order(name)

    def scan_or_product_call(self):
        out = self.rng.choice(["None", "A", "B", "K"])
        scan = self.rng.choice(["np.cumsum({X}", "{X}.cumprod(", "np.add.accumulate({X}"])
        vector = self.rng.choice(["None", "a", "c", "k"])
        calls = [
            self.call(scan, "axis dtype out", axis=self.rng.choice("01"), out=out),
            self.call("np.matmul({X}, v", "out * casting order dtype", out=vector),
            self.call(self.rng.choice(["np.dot({X}, v", "{X}.dot(v"]), "out", out=vector),
            self.call("np.concatenate([{X}, {Y}]", "axis out * dtype casting"),
            self.call("np.stack([{X}, {Y}]", "axis out * dtype casting"),
        ]
        self.result(self.rng.choice(calls))

    def call_on_rows(self):
        with self.each("n"):
            i = self.counters[0].name
            row, mask = f"{self.matrix()}[{i}]", self.rng.choice([f"M[{i}]", "True", "v > 0"])
            if self.chance(0.5):
                head = self.rng.choice([f"np.add({row}, v", f"np.clip({row}, 0, 2"])
                out = f"{self.rng.choice('ABK')}[{i}]"
                return self.line(self.call(head, _UFUNC, out=out, where=mask))
            name = self.rng.choice(["sum", "prod", "max", "min"])
            fixed = {"axis": "0", "keepdims": "False", "where": mask, "initial": "1"}
            total = self.call(f"{row}.{name}(", _REDUCTIONS[name], **fixed)
            return self.line(f"d[{i}] = {total}")

    def unusual_form(self):
        rng, matrix = self.rng, self.matrix()
        target = rng.choice("ABK")
        statements = [
            self.call(f"np.copyto({target}, {{X}}", "casting where"),
            self.call(f"np.copyto(dst={target}, src={{X}}", "* casting where"),
            f"{target}.flat[::{rng.choice('123')}] = {rng.choice(['[1, 2]', '7', 'v'])}",
            self.call(f"{target}.sort(", "axis"),
            f"np.put(a, ind=p, v={rng.choice(['[1, 2]', 'b'])})",
        ]
        values = [
            f"{matrix}.item({rng.choice(['(1, 0)', '1, 0', '1', '(-1, t)', '-1'])})",
            f"np.take({matrix}, p, {rng.choice(['0', 'axis=1', 'None'])}, mode='wrap')",
            f"{matrix}.transpose({rng.choice(['(1, 0)', '0, 1', 'None', '[-1, 0]'])})",
            f"np.arange({rng.choice(['t, n', 'stop=n', 'n, step=2', '1, n, 2, float'])})",
            f"'{{:{{}}}}|{{}}'.format(t, {rng.choice('46')}, k[0])",
            "f'{a[0]:{m}.{2}f}'",
        ]
        if self.chance(0.5):
            self.line(rng.choice(statements))
        else:
            self.result(rng.choice(values))
