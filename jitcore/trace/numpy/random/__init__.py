"""Draws from NumPy's generators that compile to native code, with NumPy's own stream."""
