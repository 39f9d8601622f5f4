"""Traced values, the slots and journal that hold them, the tracing context, checks and the registry of handlers.

It imports no other part of the tracer.
"""
