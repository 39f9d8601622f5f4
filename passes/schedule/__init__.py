"""Schedules: how the loops of each kernel run, as a list of steps.

`steps` holds them as data, and `text` reads and writes them. Each verb is a `Transform`, with one legality check and
one rewrite. `apply` runs steps, whether a user gave them or a cost model chose them.
"""
