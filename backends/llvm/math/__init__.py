"""Real float32 and float64 math functions in generic LLVM IR, with the same bits at every lane count.

docs/math.md gives each function's method and measured error.
"""
