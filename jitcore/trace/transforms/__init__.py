"""Function transformations that run while tracing, such as `grad` and `vmap`. It may import all of the tracer.

Each traces the function into a region of its own (`regions`), and hands that to `autodiff`.
"""
