"""Calls on arrays that are not NumPy's: GPU arrays, Dask arrays, and PyTorch's and JAX's CPU arrays.

A route is handed the dispatcher that missed, and does not import it.
"""
