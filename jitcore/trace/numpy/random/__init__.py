"""Draws from NumPy's generators that compile to native code, with NumPy's own stream.

Of `trace.numpy` it may import all but `indexing`, `library_calls` and `linalg`.
"""
