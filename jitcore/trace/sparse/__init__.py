"""SciPy's sparse arrays and matrices in the formats CSR and CSC, as wrappers of their three arrays.

It may import the tracer up to `numpy`, and never SciPy.
"""
