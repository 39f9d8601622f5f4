"""What compiled programs need while they run. Nothing here traces or optimises.

`program` loads object code, and `entry` is the way into it. It may import `errors`, `ir`, `toolchain` and `utils`.
"""
