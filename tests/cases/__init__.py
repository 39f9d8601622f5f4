"""Functions whose behaviour compiled code must reproduce."""
