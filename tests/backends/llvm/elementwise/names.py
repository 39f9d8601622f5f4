"""The ufuncs that must be implemented, and their loops."""

from __future__ import annotations

import numpy as np

REAL_DTYPES = "?bBhHiIlLefd"
DTYPES = REAL_DTYPES + "FD"

_EXACT = """
    add subtract multiply divide floor_divide remainder fmod negative positive fabs square reciprocal conjugate
    maximum minimum fmax fmin copysign signbit heaviside nextafter floor ceil trunc rint isnan isinf isfinite
    equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor logical_not
    bitwise_and bitwise_or bitwise_xor invert left_shift right_shift bitwise_count gcd lcm
    deg2rad rad2deg radians degrees
"""
_APPROXIMATE = """
    power cbrt exp exp2 expm1 log log2 log10 log1p logaddexp logaddexp2 sin cos tan arcsin arccos arctan arctan2
    hypot sinh cosh tanh arcsinh arccosh arctanh
"""
_COMPLEX = """
    add subtract multiply divide negative positive conjugate square reciprocal absolute sqrt exp log power sign
    equal not_equal isnan isinf isfinite logical_and logical_or logical_xor logical_not
"""
EXACT_IF_REAL = ["absolute", "sign", "sqrt"]
APPROXIMATE = [*_APPROXIMATE.split(), *EXACT_IF_REAL]
NAMES = [*_EXACT.split(), *APPROXIMATE]


def signatures(name: str) -> list[tuple[str, str]]:
    """The input and output type characters of each loop."""
    allowed = DTYPES if name in _COMPLEX.split() else REAL_DTYPES
    types = dict.fromkeys(text.replace("q", "l").replace("Q", "L") for text in getattr(np, name).types)
    return [(text[:-3], text[-1]) for text in types if set(text) <= {*allowed, "-", ">"}]
