"""A function or a program, with its arguments and passes, so that commands treat both alike."""

from __future__ import annotations

import copy
import dataclasses
import functools
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import numpy as np

from graphkit.cli.example_values import read_arguments, sample
from graphkit.cli.loading import UsageError, import_file, is_model, load_passes, load_program
from graphkit.driver import JitFunction, Kernel
from graphkit.driver.settings import Settings
from graphkit.frontend import stage
from graphkit.ir import Program, interpret
from graphkit.ir.calling import Signature
from graphkit.ir.hints import signature_of
from graphkit.passes import MiscompileError
from graphkit.passes.check.compare import difference, observe


class Subject:
    def __init__(self, options: Namespace) -> None:
        self.options = options
        for file in options.imports:
            import_file(file)
        self.passes = load_passes(options.passes)  # First: their files may declare ops.
        self.source = load_program(options.program, dict(options.dims))
        self.given = read_arguments(options.args)
        if not isinstance(self.source, Program):
            signature = signature_of(self.source)
            try:
                signature.bind(*self.given[0], **self.given[1])
            except TypeError as error:
                names = ", ".join(signature.parameters)
                raise UsageError(f"{options.program}({names}): {error}") from None

    @functools.cached_property
    def program(self) -> Program:
        """Before any pass. Types are staged as they are, so they may have dynamic dimensions."""
        if not isinstance(self.source, Program):
            return stage(self._function, *self.given[0], **self.given[1])
        if any(self.given):
            self.inputs()
        return self.source

    @functools.cached_property
    def call(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments as values. A program that is given none gets random ones of its types."""
        args, kwargs = self.given
        if isinstance(self.source, Program) and not args and not kwargs:
            args = tuple(sym.type for sym in Signature(self.source).visible)
            if is_model(self.options.program):
                _require_sizes(self.source)
        rng = np.random.default_rng(self.options.seed)
        args = tuple(sample(x, rng) for x in args)
        kwargs = {name: sample(x, rng) for name, x in kwargs.items()}
        if isinstance(self.source, Program):
            try:
                Signature(self.source).bind(args, kwargs)
            except TypeError as error:
                raise UsageError(str(error)) from None
        return args, kwargs

    def inputs(self) -> tuple[Any, ...]:
        """The arguments in the order of the program's inputs."""
        args, kwargs = self.call
        if not isinstance(self.source, Program):
            return *args, *kwargs.values()
        visible = Signature(self.source).visible
        return *args, *(kwargs[sym.name] for sym in visible if sym.name in kwargs)

    @property
    def _function(self) -> Any:
        return self.source.__wrapped__ if isinstance(self.source, JitFunction) else self.source

    @functools.cached_property
    def compiled(self) -> Kernel | JitFunction[..., Any]:
        """A `jit` function keeps the settings that the options do not replace."""
        settings = Settings(backend="numpy" if isinstance(self.source, Program) else "auto")
        if isinstance(self.source, JitFunction):
            settings = self.source._settings
        chosen = {name: getattr(self.options, name) for name in ("backend", "exact", "threads")}
        changes = {name: value for name, value in chosen.items() if value is not None}
        settings = dataclasses.replace(settings, passes=(*self.passes, *settings.passes), **changes)
        if isinstance(self.source, Program):
            return Kernel(self.program, settings)
        return JitFunction(self._function, settings)

    def kernel(self) -> Kernel:
        compiled: Kernel | JitFunction[..., Any] = self.compiled
        if isinstance(compiled, Kernel):
            return compiled
        return compiled.kernel(*self.call[0], **self.call[1])

    @property
    def reference(self) -> tuple[str, Callable[..., Any]]:
        """What gives the right answer, and what to call it."""
        if isinstance(self.source, Program):
            return "interpreter", functools.partial(interpret, self.source)
        return "plain function", self._function

    def check(self) -> None:
        """Raise if the kernel does not do what the reference does."""
        if isinstance(self.compiled, JitFunction):
            return self.compiled.check(*self.call[0], **self.call[1])
        # Each run gets a copy of the program, since it may write to the arrays that it holds.
        expected = observe(functools.partial(interpret, copy.deepcopy(self.program)), *self.call)
        if problem := difference(expected, observe(copy.deepcopy(self.compiled), *self.call)):
            raise MiscompileError(f"{self.program.name} differs from the interpreter: {problem}")


def _require_sizes(model: Program) -> None:
    for sym in (x for x in model.inputs if None in x.numeric.shape):
        raise UsageError(
            f"random data needs sizes, but the input {sym.name!r} is {sym.type}; "
            "give arguments, or fix its named dimensions with --dim NAME=N"
        )
