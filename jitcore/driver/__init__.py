"""Turns a call that no compiled variant accepts into one that does: dispatcher, compilers and disk cache.

It may import `settings`, the back ends, the tracer, the passes and everything below them.
"""
