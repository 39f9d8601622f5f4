"""Executes the user's statements and expressions on traced values.

It may import every other part of the tracer but `calls` and `transforms`.
"""
