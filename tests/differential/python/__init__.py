"""Random programs in ordinary Python: classes, shared containers, exceptions, and state that changes between calls.

A program is a module that is loaded twice, once for the plain function and once for the compiled one. After each
call, all that either can reach is compared as a graph, so sharing and identity count as well as values.

Any difference is a fault: arithmetic is exact, and no program depends on an address, the order of a set, the
identity of an immutable value or the wording of a built-in error. Every program ends quickly, also when it is shrunk:
a loop's bound is in its header, a function calls only earlier ones, and no step can square a number or double a list.
"""
