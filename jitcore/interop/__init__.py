"""Jitted functions in other libraries' hands: C function pointers, pickles and threadpoolctl.

It may import `driver` and everything below it. Each library is imported only when it is used.
"""
