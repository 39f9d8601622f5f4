"""Routines that select, place or search for elements, and `flat`, `item` and their like.

Subscripts themselves are in `core`. Of `trace.numpy` it may import all but `random`, `library_calls` and `linalg`.
"""
