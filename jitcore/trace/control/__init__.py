"""Run-time branches and loops, and the types at their joins. Of the tracer, it may import `core`."""
