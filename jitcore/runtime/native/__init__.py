"""The one native module that every compiled program shares, written as LLVM IR, and the data that it reads.

Of `runtime` it may import `calling` and `platform`.
"""
