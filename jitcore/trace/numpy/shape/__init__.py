"""Routines that rearrange, join, repeat or pad arrays."""
