"""Ufuncs, and the routines that are compositions of them."""
