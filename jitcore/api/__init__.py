"""What users call: `jit`, the derivatives, `vmap`, `submit` and `lambdify`.

It may import `interop`, `driver` and everything below them.
"""

from jitcore.api.jitted import Jitted, jit

__all__ = ["Jitted", "jit"]
