"""`jit`, `compile` and the standard pipeline."""

from graphkit.driver.jitted import JitFunction, jit, set_jit
from graphkit.driver.kernel import Kernel, compile, standard_pipeline

__all__ = ["JitFunction", "Kernel", "compile", "jit", "set_jit", "standard_pipeline"]
