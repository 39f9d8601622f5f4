"""Reverse-mode differentiation of array IR. `reverse.value_and_gradients` is the entry point.

The result is array IR again, so it goes through the same passes as the user's code, and can itself be differentiated.
"""
