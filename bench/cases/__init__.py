"""Plain NumPy functions with builders for their arguments."""
