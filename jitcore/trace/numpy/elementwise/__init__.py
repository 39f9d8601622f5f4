"""Ufuncs, `out=` arguments, and the routines that are compositions of ufuncs.

Of `trace.numpy` it may import `core`.
"""
