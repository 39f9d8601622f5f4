"""The verbs that reshape loops, on any target. `registry` lists them.

They build on `transform`, `perfect_nest`, `lockstep` and `names`, and do not import `apply` or `syntax`.
"""
