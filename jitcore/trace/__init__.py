"""Turns a Python function and its arguments into array IR, and the guards under which that IR is valid."""
