"""Mixed execution: runs a function that cannot be compiled whole as a driver in CPython around compiled regions.

A driver is the function's own code with a site before each statement. On its first visit a site traces a region
from there, as far as the tracer can go, and either compiles it or closes for good. Once the traces that led to
nothing have cost too much, only statements that compute with large arrays are tried.

It may import the rest of `driver`, whose dispatcher knows it only as a `Fallback`.
"""
