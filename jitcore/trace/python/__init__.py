"""Python's own numbers, containers and built-in functions."""
