"""What a call does: inlining a Python function, or the handling of a built-in, library, decorated or sourceless one.

The interpreter reaches it through `abstract.call`. It may import every other part of the tracer but `transforms`.
"""
