"""The derivatives of NumPy's and SciPy's routines, written in NumPy.

A *pullback* takes the routine's result, the adjoint `g` of that, and the routine's own arguments. It gives the adjoints
of some of those. It must be linear in `g`, with no test of it: forward mode is its transpose. As in JAX, the adjoint of
a complex number is not conjugated, so a formula that is not holomorphic starts by conjugating the routine's values.

An *expansion* restates a routine in terms of others, which have derivatives.

It may import NumPy and the models' primitives, and SciPy inside a rule for one of its routines.
"""
