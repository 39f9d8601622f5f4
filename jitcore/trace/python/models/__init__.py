"""Parts of the standard library that are written in C, restated in the Python that the tracer compiles.

A model is inlined like a helper of the user's, except that its ops and errors belong to the user's line. Whatever it
lacks is refused, so it need only be right in what it has. A module that sets `POSITIONS_ONLY` adds and multiplies no
ints but positions and sizes, which need no check for overflow.

It may import what `trace.python` may.
"""
