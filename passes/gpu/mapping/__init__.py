"""Maps loop nests to blocks and threads: the verbs in `bind`, and `map_to_threads`, which chooses among them.

It may import `schedule` and `analysis`, and no other part of `gpu`.
"""
