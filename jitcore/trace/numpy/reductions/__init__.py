"""Reductions, scans and the statistics that are built on them.

Of `trace.numpy` it may import `core`, `elementwise` and `shape`.
"""
