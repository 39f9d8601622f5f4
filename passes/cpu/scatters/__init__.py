"""Threads and vectors for serial loops that store at indices which come from data.

They may import `analysis` and `simplify`, but none of the CPU's other passes.
"""
