"""Random programs, run as they are and under jitcore, and compared.

`arrays` writes NumPy programs and `python` writes programs about objects and state. They share the rest: executors
run a program, the oracle judges it, a campaign does so for many in child processes, and failures are shrunk.
"""
