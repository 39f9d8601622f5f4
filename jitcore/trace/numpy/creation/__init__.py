"""Routines that make arrays: from a shape, from a range, or from sequences."""
