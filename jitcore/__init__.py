"""A JIT compiler for NumPy functions, exactly as they are written."""
