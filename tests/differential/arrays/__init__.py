"""Random array programs.

Any difference is a fault, because the generator stays inside what the contract pins down:

- Whatever a program computes with is bit-exact. Float sums and matrix products see only small whole
  numbers, for which every order of addition gives the same bits.
- What the contract leaves a few ULP open is returned at once, so the error is never amplified.
- Floats are range-checked before a cast to an integer, Python ints stay small, and a zero whose sign
  NumPy leaves to the host is normalised.
- Memory order is compared only in programs where all arrays agree on one.

Each precaution is part of the expression it protects, so it survives shrinking.
"""
