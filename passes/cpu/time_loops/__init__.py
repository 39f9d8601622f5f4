"""Loops whose every step sweeps over the same arrays, as a simulation's do.

`statements` says which rows each statement touches, and `bands` runs one on some of its rows. The passes build on both.
They import what all of the CPU's passes may, and none of the others.
"""
