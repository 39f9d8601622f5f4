"""NumPy, written in terms of a few array ops."""
