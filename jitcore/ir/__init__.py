"""The one intermediate representation, from traced array code down to scheduled loops.

`types`, `values`, `graph`, `location` and `attributes` are the data structure. `analysis` reasons about it, and `ops`
says what each op means. On those stand `builder`, `rewriter`, `verifier`, `interpreter` and `text`. It imports nothing
else of jitcore's.
"""
