"""Reverse-mode differentiation of array IR. `reverse.gradient.value_and_gradients` is the entry point.

The modules here prepare a region and find what is active in it, `reverse` sweeps it, and `rules` has each op's
derivative. The result is array IR again, so it goes through the same passes as the user's code, and can itself be
differentiated. It may import only `ir`.
"""
