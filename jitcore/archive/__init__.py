"""Saved programs: `save`, `load` and their file format, which docs/archives.md describes.

It may import `api` and everything below it. Only saving needs the tracer.
"""
