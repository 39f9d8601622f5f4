"""Routines that make arrays: from a shape, a range, other arrays or the entries of a SymPy matrix.

Of `trace.numpy` it may import `core`, `elementwise` and `shape`.
"""
