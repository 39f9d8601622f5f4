"""The Python side of a call: the ABI, guards, call sites, the entry point and tracebacks.

It may import the rest of `runtime`, `ir` and `toolchain`.
"""
