"""Saved programs: `save`, `load` and their file format, which docs/internals/archive-format.md describes.

It may import `api` and everything below it. Only saving needs the tracer.
"""
