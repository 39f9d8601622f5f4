"""NumPy, written in terms of a few array ops.

A handler takes traced values of any kind, and narrows them first with the conversions in `core`. For whatever it does
not model it raises `Unsupported`, and NumPy gets the call. Each package imports only those to its left:
core < elementwise < shape < creation, reductions < indexing, random < library_calls < linalg.
"""
