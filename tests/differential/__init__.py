"""Random programs, run as they are and under jitcore, and compared.

`arrays` writes NumPy programs, `dtypes` such programs on dates and records, `series` programs on pandas, `python`
programs about objects and state, and `flow` control flow around what cannot be compiled. They share the rest: executors
run a program, the oracle judges it, a campaign does so for many in child processes, and failures are shrunk.
"""
