"""Runs a time loop of small kernels in one launch, with barriers across the grid in place of the launches' ends.

It works on kernels that are already mapped to threads, and may import `placement` and `analysis`.
"""
