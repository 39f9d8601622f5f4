"""The terms of a call, in Python: the ABI, guards, call sites with the helpers that they name, and tracebacks.

It may import `ir` and `utils`, and nothing else of `runtime`.
"""
