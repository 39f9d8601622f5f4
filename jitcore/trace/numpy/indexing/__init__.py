"""Subscripts, and the routines that select, place or search for elements."""
