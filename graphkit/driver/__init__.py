"""`jit`, `compile` and the standard pipeline."""

from graphkit.driver.jitted import JitFunction, jit, set_jit
from graphkit.driver.kernel import Explanation, Kernel, compile
from graphkit.driver.profiles import Profile
from graphkit.driver.settings import standard_pipeline

__all__ = [
    "Explanation",
    "JitFunction",
    "Kernel",
    "Profile",
    "compile",
    "jit",
    "set_jit",
    "standard_pipeline",
]
