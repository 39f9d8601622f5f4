"""Rewrites loop nests into forms that many threads can run, before they are mapped."""
