"""Arrays with labels: pandas' Series and frames, and xarray's DataArray, as wrappers of the arrays in them.

The values are computed here. The library itself is asked, on samples, about the type and the labels of each result, and
an operation is refused where the two disagree. It may import the tracer up to `dtypes`, and never those libraries.
"""
