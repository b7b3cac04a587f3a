"""A toolkit for writing compiler passes in Python, and a NumPy compiler made of them."""

from graphkit import ops  # noqa: F401
from graphkit.driver import *  # noqa: F403
from graphkit.frontend import *  # noqa: F403
from graphkit.ir import *  # noqa: F403
from graphkit.ops.outside import opaque, primitive  # noqa: F401
from graphkit.passes import *  # noqa: F403
from graphkit.text import *  # noqa: F403

__version__ = "0.1.0"
