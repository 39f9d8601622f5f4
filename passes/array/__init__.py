"""Passes on whole-array ops, before those are lowered to loops. They may import `analysis`."""
