"""`jit`: a function that stages and compiles itself for the arguments that it meets."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Iterable
from multiprocessing.reduction import ForkingPickler
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar, overload

from graphkit.backends import Backend
from graphkit.driver import shipping
from graphkit.driver.entry import MISS, Entries, entries_for
from graphkit.driver.fallbacks import Refusals
from graphkit.driver.kernel import Explanation, Kernel
from graphkit.driver.numba_options import refuse_numba_options
from graphkit.driver.profiles import Profile, measure
from graphkit.driver.settings import Settings
from graphkit.frontend.environment import ArgumentError
from graphkit.frontend.policy import Policy
from graphkit.frontend.staging import stage_call, stage_inline
from graphkit.frontend.versions import remember
from graphkit.ir import Sym, UnsupportedError
from graphkit.ir.collector import collector_paused
from graphkit.ir.locks import lock_of
from graphkit.ir.sharing import bit_generator
from graphkit.ir.trees import leaves
from graphkit.ir.types import RandomStateType
from graphkit.passes import Pass, Pipeline

P = ParamSpec("P")
R = TypeVar("R")
MAX_KERNELS = 64


class set_jit:
    """`set_jit(False)` makes every `jit` function run as plain Python, to debug it.

    It takes effect at once. In a `with` statement it is undone at the end.
    """

    enabled = True

    def __init__(self, enabled: bool) -> None:
        self._before, set_jit.enabled = set_jit.enabled, enabled

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        set_jit.enabled = self._before


class _GuardedKernel(NamedTuple):
    entries: Entries
    kernel: Kernel


class JitFunction(Generic[P, R]):
    """What `jit` returns. `compilations` counts the kernels that it has compiled."""

    is_graphkit_jit = True
    __slots__ = "__call__", "__dict__", "__weakref__"
    __call__: Callable[P, R]
    """Each instance has its own: the entry of the kernel that is most likely to fit."""

    def __init__(self, function: Callable[P, R], settings: Settings) -> None:
        if not callable(function):
            raise TypeError(f"jit takes a function, not {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self.__wrapped__ = function
        self.compilations = 0
        self._settings = settings
        self._policy = Policy()
        self._refusals = Refusals()
        self._variants: tuple[_GuardedKernel, ...] = ()
        self.__call__ = lambda *args, **kwargs: self._call(args, kwargs)
        remember(function)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> R:
        if not set_jit.enabled:
            return self.__wrapped__(*args, **kwargs)
        found = self._find(args, kwargs)
        if found is None:
            if any(isinstance(leaf, Sym) for leaf in leaves((args, kwargs))):
                return stage_inline(self.__wrapped__, args, kwargs)  # type: ignore[no-any-return]
            if self._refusals.covers(args, kwargs):
                return self.__wrapped__(*args, **kwargs)
            try:
                found = self._compile(args, kwargs)
            except (UnsupportedError, ArgumentError) as error:
                if not self._settings.fallback:
                    raise
                self._refusals.add(getattr(self, "__name__", "the function"), error, args, kwargs)
        if found is None:
            return self.__wrapped__(*args, **kwargs)
        return found[0].kernel.function(*found[1])  # type: ignore[no-any-return]

    def _find(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[_GuardedKernel, Any] | None:
        variants = self._variants
        for variant in variants:
            values = variant.entries.values(args, kwargs)
            if values is not MISS:
                buried = variant is not variants[0] and variant is not variants[1]
                # A call never waits for a compile.
                if buried and (lock := lock_of(self)).acquire(blocking=False):
                    try:
                        self._promote(variant)
                    finally:
                        lock.release()
                return variant, values
        return None

    def _promote(self, variant: _GuardedKernel) -> None:
        others = [other for other in self._variants if other is not variant]
        self._variants = (variant, *others[: MAX_KERNELS - 1])
        self.__call__ = variant.entries.call

    def _compile(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[_GuardedKernel, Any]:
        with lock_of(self), collector_paused():
            found = self._find(args, kwargs)  # Another thread may have just compiled it.
            if found is not None:
                return found
            self._policy.start()
            staged = stage_call(self.__wrapped__, args, kwargs, self._policy)
            if self._policy.generalise():
                staged = stage_call(self.__wrapped__, args, kwargs, self._policy)
            kernel = Kernel(staged.program, self._settings)
            variant = _GuardedKernel(
                entries_for(staged, kernel, len(args), self._call, set_jit), kernel
            )
            values = variant.entries.values(args, kwargs, ())
            if values is MISS:
                raise UnsupportedError(
                    f"{staged.program.name} reads something that is different each time",
                    "Pass it as an argument.",
                )
            self.compilations += 1
            self._promote(variant)
            return variant, values

    def kernel(self, /, *args: Any, **kwargs: Any) -> Kernel:
        """The kernel that a call with these arguments runs. Nothing is run."""
        return (self._find(args, kwargs) or self._compile(args, kwargs))[0].kernel

    @property
    def source(self) -> str:
        """The generated Python of the kernel that was used last, or nearly so."""
        if not self._variants:
            raise AttributeError("nothing has been compiled yet; call the function first")
        return self._variants[0].kernel.source

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """A report on the kernel for these arguments, to print with rich. Nothing is run."""
        return self.kernel(*args, **kwargs).explain()

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """Run the kernel once, and give a report with the time of each source line."""
        variant, values = self._find(args, kwargs) or self._compile(args, kwargs)
        return measure(variant.kernel.report, variant.kernel.function, values)

    def check(self, /, *args: Any, **kwargs: Any) -> None:
        """Run the kernel and the plain function on copies; raise MiscompileError if they differ."""
        from graphkit.passes.check.compare import difference, observe
        from graphkit.passes.check.miscompile import MiscompileError

        kernel = self.kernel(*args, **kwargs)
        hidden = kernel.program.hidden.values()
        arrays = [(x, x.copy()) for x in hidden if _is_writable(x)]
        streams = [(x, x.get_state(False)) for x in hidden if RandomStateType().accepts(x)]
        bits = [(x, x.state) for x in map(bit_generator, hidden) if hasattr(x, "random_raw")]
        outcomes = []
        for function in self.__wrapped__, self:
            outcomes.append(observe(function, args, kwargs))
            for array, contents in arrays:  # Put back what it changed outside its arguments.
                array[...] = contents
            for generator, state in bits:
                generator.state = state
            for stream, state in streams:
                stream.set_state(state)
        problem = difference(*outcomes)
        if problem is not None:
            message = f"{kernel.program.name} differs from the plain function: {problem}"
            raise MiscompileError(message, kernel.report.original)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        return shipping.reduce(self)

    def __repr__(self) -> str:
        return f"<jit {self.__wrapped__!r}>"


ForkingPickler.register(JitFunction, shipping.reduce_for_child)


def _is_writable(value: Any) -> bool:
    return hasattr(value, "flags") and bool(value.flags.writeable)


@overload
def jit(function: Callable[P, R], **options: Any) -> JitFunction[P, R]: ...
@overload
def jit(**options: Any) -> Callable[[Callable[P, R]], JitFunction[P, R]]: ...
def jit(
    function: Any = None,
    *,
    passes: Iterable[Pass] = (),
    pipeline: Pipeline | None = None,
    backend: str | Backend | None = None,
    exact: bool = False,
    threads: int | None = None,
    fallback: bool = False,
    **others: Any,
) -> Any:
    """Compile a NumPy function when it is first called. Use it as `@jit` or `@jit(...)`.

    `passes` run first, on the staged program, and `pipeline` takes the place of the standard one.
    `backend` is "auto" by default, or with a pipeline "numpy". `exact` keeps the order of sums and
    products. `threads` defaults to the usable CPUs. With `fallback`, what cannot be compiled runs
    as plain Python, with a warning.
    """
    refuse_numba_options(function, others)
    if backend is None:
        backend = "auto" if pipeline is None else "numpy"
    settings = Settings(tuple(passes), pipeline, backend, exact, threads, fallback)
    if function is None:
        return lambda function: JitFunction(function, settings)
    return JitFunction(function, settings)
