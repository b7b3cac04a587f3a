"""Lists, heaps, deques, dicts, sets, `None` and recursion, with aliases between the containers."""


class ContainerWriter:
    """Part of `FunctionWriter`. `lists` names lists of numbers, which may be one list."""

    def containers(self):
        self.lists, self.others, self.item = [], {}, "2"
        self.new_list()
        for _ in range(self.rng.randint(1, 2)):
            self.choose((2, self.new_list), (5, self.new_other))
        self.line("z = None")
        for _ in range(self.rng.randint(1, 2)):
            self.choose((6, self.container_loop), (1, self.descent), (1, self.on_a_list))
        shown = [f"list({x})" if kind == "deque" else x for x, kind in self.others.items()]
        self.line(f"return {', '.join([*self.lists, *shown])}, z")

    def pick(self, *options):
        return self.rng.choice(options)

    def a_list(self):
        """One of the lists, by its name or through what holds it."""
        holders = [
            f"{x}[{self.key()} % len({x})]" for x, kind in self.others.items() if kind == "rows"
        ]
        return self.rng.choice(self.lists + holders)

    def key(self):
        return self.pick(f"int({self.item}) % 5", f"{self.item} % 4", "1", f"len({self.lists[0]})")

    def number(self):
        return self.pick(self.key(), self.key(), self.key(), f"{self.key()} / 2", "(z or 0)")

    def new_list(self):
        made = self.pick(
            "[]", "[3, 1]", "[0] * n", "[int(x) % 7 for x in k if x % 2]", "list(range(3))"
        )
        self.lists.append(self.fresh("l"))
        self.line(f"{self.lists[-1]} = {self.pick(made, made, *self.lists[:-1])}")

    def new_other(self):
        first, last = self.lists[0], self.lists[-1]
        kind, made = self.pick(
            ("rows", self.pick(f"[{first}, {last}, []]", f"[{first}] * 2", "[[], [1]]")),
            ("dict", self.pick("{}", "{1: 2}")),
            ("groups", self.pick("{}", f"{{(1, 1): {last}}}")),
            ("set", self.pick("set()", f"set({first})")),
            ("heap", "[]"),
            ("deque", self.pick("deque()", "deque([1], 3)")),
        )
        if kind in ("heap", "deque"):
            self.line("import heapq" if kind == "heap" else "from collections import deque")
        self.others[name := self.fresh("c")] = kind
        self.line(f"{name} = {made}")

    def container_loop(self):
        name = self.fresh("x")
        with self.block(
            f"for {name} in {self.pick('k', 'k', 'k', 'range(n)', self.lists[0] + '[:9]')}"
        ):
            self.item = name
            self.container_steps(3)
        self.item = "2"

    def descent(self):
        name = self.fresh("g")
        with self.block(f"def {name}(y)"):
            self.line("nonlocal z")
            self.item = "y"
            with self.block("if y > 0"):
                self.container_steps(1)
                self.line(f"{name}({self.pick('y - 1', 'y // 2')})")
                self.container_steps(1)
        self.item = "2"
        self.line(f"{name}(int(k.sum()) % 7)")

    def container_steps(self, most):
        for _ in range(self.rng.randint(1, most)):
            if self.chance(0.4):
                tests = f"{self.key()} < 2", f"{self.key()} in {self.a_list()}", "z is None"
                with self.block(f"if {self.pick(*tests, self.a_list())}"):
                    self.container_step()
            else:
                self.container_step()

    def container_step(self):
        if self.others and self.chance(0.55):
            name = self.rng.choice(list(self.others))
            self.line(getattr(self, f"on_{self.others[name]}")(name))
        else:
            self.on_a_list()

    def on_a_list(self):
        items, other, key, number = self.a_list(), self.a_list(), self.key(), self.number()
        rebound = [f"{self.rng.choice(self.lists)} = {x}" for x in (other, f"{other}[1:]")]
        self.line(
            self.pick(
                *[f"{items}.append({number})"] * 4,
                *rebound * (self.item != "y"),
                f"{items}.insert({key}, {number})",
                f"z = {items}.pop({self.pick('', '0')}) if {items} else None",
                f"z = {items}[{key}] if len({items}) > 4 or {key} == 3 else z",
                f"{items}[:{key}] = {other}[-2:]",
                f"{items}.sort(reverse={self.chance(0.5)})",
                f"{items}.reverse()",
                f"{items}.extend({other}[:2])",
                f"z = {items}.count({number}) + ({items} is {other})",
                f"z = max({items}, default=z)",
            )
        )

    def on_rows(self, rows):
        place = f"{rows}[{self.key()} % len({rows})]"
        return self.pick(
            f"{rows}.append({self.a_list()})", f"{place} = {self.a_list()}", f"{place} = []"
        )

    def on_dict(self, table):
        key = self.key()
        return self.pick(
            *[f"{table}[{key}] = {table}.get({self.key()}, 0) + {self.number()}"] * 3,
            f"z = {table}.pop({key}, None)",
            f"z = {table}.popitem()[1] if {table} else z",
            f"{self.a_list()}.extend(list({table}.{self.pick('keys', 'values')}())[:2])",
        )

    def on_groups(self, table):
        key = f"({self.key()}, {self.key()})"
        return self.pick(
            f"{table}.setdefault({key}, []).append({self.number()})",
            f"{table}[{key}] = {self.a_list()}",
            f"z = len({table}.get({key}, {self.a_list()}))",
        )

    def on_set(self, members):
        return self.pick(
            *[f"{members}.add({self.key()} * 8)"] * 3,
            f"{members}.discard({self.key()} * 8)",
            f"z = {self.key()} in {members}",
            f"{self.a_list()}.extend({self.pick('sorted', 'list')}({members})[:2])",
        )

    def on_heap(self, heap):
        push = f"heapq.heappush({heap}, ({self.number()}, {self.key()}))"
        return self.pick(push, push, f"z = heapq.heappop({heap})[0] if {heap} else z")

    def on_deque(self, queue):
        return self.pick(
            *[f"{queue}.{self.pick('append', 'appendleft')}({self.number()})"] * 3,
            f"z = {queue}.{self.pick('pop', 'popleft')}() if {queue} else z",
            f"{queue}.rotate({self.pick('1', '-2')})",
        )
