"""Executes the user's statements, expressions and calls on traced values.

It may import every other part of the tracer but `transforms`.
"""
