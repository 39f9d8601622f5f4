"""Real float32 and float64 math functions in generic LLVM IR, with the same bits at every lane count.

Only `scalar` calls the C library. docs/internals/math.md gives each function's method and measured error.
It may import `toolchain`.
"""
