"""The reverse sweep: the primal pass, its tapes, and the adjoints that flow back through it.

It may import `ir`, and all of `autodiff` but `rules` and `gradient`.
"""
