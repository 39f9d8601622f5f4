"""Saved programs. docs/archives.md describes the format. Only `saving` and `capture` need the tracer."""
