"""Turns a Python function and its arguments into array IR, and the guards under which that IR is valid.

`tracer.trace` is the entry point. It may import `autodiff`, `runtime`, `ir` and `utils`, but no pass or back end.
"""
