"""Passes on loop nests that every target runs. They may import `lower` and what that may import."""
