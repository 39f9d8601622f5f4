"""What users call: `jit`, `grad`, `submit` and `lambdify`.

It may import `interop`, `driver` and everything below them.
"""
