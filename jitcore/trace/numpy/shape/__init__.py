"""Routines that rearrange, join, repeat or pad arrays.

Of `trace.numpy` it may import `core` and `elementwise`.
"""
