"""The thin layer over LLVM: writing its IR, compiling it and linking the result.

It imports only `utils`.
"""
