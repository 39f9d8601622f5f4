"""NumPy's element-wise operations and casts on LLVM values, for any lane count and any target.

It may import `backends.llvm.math`, `toolchain` and `ir`.
"""

from jitcore.backends.llvm.elementwise.casts import cast
from jitcore.backends.llvm.elementwise.dispatch import apply, constant_power, sin_and_cos
from jitcore.backends.llvm.elementwise.libm import apply_libm
from jitcore.backends.llvm.elementwise.number import Complex, Number

__all__ = ["Complex", "Number", "apply", "apply_libm", "cast", "constant_power", "sin_and_cos"]
