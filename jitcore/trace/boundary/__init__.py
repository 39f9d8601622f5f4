"""What crosses to and from real Python: inputs and their guards, results, writes and calls.

Of the tracer, it may import `core`, `control` and `lists`.
"""
