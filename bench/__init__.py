"""Benchmarks, and the functions that they time."""
