"""Schedules: how the loops of each kernel run, as a list of steps.

`steps` holds them as data, and `syntax` reads and writes them. Each verb is a `Transform`, with one legality check and
one rewrite. `apply` runs steps, whether a user gave them or a cost model chose them. It knows no target: a target's
passes hand it their own verbs. It may import `simplify` and `analysis`.
"""
