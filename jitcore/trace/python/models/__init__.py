"""Parts of the standard library that are written in C, restated in the Python that the tracer compiles.

A model is inlined like a helper of the user's, except that its ops and errors belong to the user's line. Whatever it
lacks is refused, so it need only be right in what it has. A module that sets `NEVER_OVERFLOWS` adds and multiplies only
ints that are known to be small, such as positions, and so needs no checks for overflow.

It may import what `trace.python` may.
"""
