"""Lowers `linalg` ops: to substitution or to NumPy's own LAPACK loops on a CPU, and to cuSOLVER and cuBLAS on a GPU.

Whatever fails, or comes near to failing, is done again by the library call. So every exception is the library's own.
It may import `routines.lowering` and `analysis`.
"""
