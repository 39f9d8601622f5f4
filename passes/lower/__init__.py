"""Passes that turn array ops into loop nests, and those into kernels. They may import `analysis`."""
