"""Run-time branches, loops and recursion, and the types at their joins. Of the tracer, it may import `core`."""
