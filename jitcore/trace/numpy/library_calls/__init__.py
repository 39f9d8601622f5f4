"""Routines that compiled code calls in NumPy or SciPy itself, and how their result types are learnt.

Of `trace.numpy` it may import all but `linalg`.
"""
