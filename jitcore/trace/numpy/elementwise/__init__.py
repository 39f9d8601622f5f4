"""Ufuncs, the routines that are compositions of them, and NumPy's modes for floating-point errors.

It may import the rest of `trace.numpy`, `trace.numbers` and all that lies below them, but not `trace.python`.
"""
