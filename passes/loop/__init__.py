"""Passes on loop nests that every target runs. They may import `schedule` and `analysis`."""
