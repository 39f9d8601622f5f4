"""The CPU's `pipeline`, and the passes and verbs that only it has.

They may import the passes that every target runs, `schedule` and `analysis`, but not `gpu`.
"""
