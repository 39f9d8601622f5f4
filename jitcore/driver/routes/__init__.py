"""Calls on arrays that are not NumPy's: GPU arrays, Dask arrays, and PyTorch's and JAX's CPU arrays.

It may import the rest of `driver`, whose dispatcher knows it only as a `Router`.
"""
