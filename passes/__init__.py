"""Transformations of the IR, one a file. A file with a leading underscore is a helper, not a pass.

Every target runs `simplify`, `array`, `lower`, `loop` and `memory`, which use `analysis` and `schedule`. `cpu` and
`gpu` add their own passes and verbs, and each lists its order in a `pipeline`. Neither imports the other: only `verbs`
sees both. Of the rest of jitcore, passes import `ir`, `errors` and `utils`.
"""
