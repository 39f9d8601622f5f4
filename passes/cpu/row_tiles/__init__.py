"""`fuse_bands` and its parts: the statements that can run a tile of rows at a time, and which of them go together.

`tile_columns` is here because it shares the products' microkernel.
Of the rest of `cpu` they import only `_partial_results`.
"""
