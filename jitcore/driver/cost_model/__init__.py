"""Estimates the time that a trace saves over plain Python. It counts operations, and never reads a clock.

`work` prices the ops, `boxing` the lists that are handed to Python, and `copies` the collections and strings that are
taken from it. `estimates` adds them up, and `metering` makes a program add them up as it runs.

Of the rest of `driver`, it may import only `exactness`.
"""
