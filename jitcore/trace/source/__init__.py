"""Finds a function's syntax tree and analyses it. Of the tracer, it may import `core`."""
