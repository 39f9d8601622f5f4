"""Passes on whole-array ops, before there are loops. They may import `simplify` and `analysis`."""
