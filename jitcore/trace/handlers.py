"""Imports every module that registers implementations of Python's and NumPy's functions."""

from jitcore.trace.numpy import creation, products, reductions, shapes, ufuncs
from jitcore.trace.python import builtins, math

__all__ = ["builtins", "creation", "math", "products", "reductions", "shapes", "ufuncs"]
