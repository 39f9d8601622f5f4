"""What compiled programs need while they run. Nothing here traces or optimises.

It may import `errors`, `ir`, `toolchain` and `utils`.
"""
