"""Python's own numbers, containers and built-in functions.

Of the tracer, it may import all but `interpreter` and `transforms`.
"""
