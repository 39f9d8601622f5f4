"""Modules of the standard library that library code leans on, each modelled as far as that can be exact.

It may import what `trace.python` may.
"""
