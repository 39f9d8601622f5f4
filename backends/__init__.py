"""Code generators: from scheduled loop IR to LLVM modules, which `toolchain` compiles.

`cpu` and `cuda` each extend `llvm`, and neither imports the other. They may import `ir`, `passes.analysis`, `runtime`
and `toolchain`.
"""
