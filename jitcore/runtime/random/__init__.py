"""Draws one random number without calling Python, from NumPy's own generator and with NumPy's own C functions.

To the compiler such a draw is an ordinary library call. Only its site knows the shorter way, and it takes the longer
one whenever the arguments are unusual, so every error is NumPy's.

Of `runtime` it may import `entry`, `native`, `platform` and `calling`.
"""
