"""Passes that turn array ops into loop nests and kernels. They may import `array`, `simplify` and `analysis`."""
