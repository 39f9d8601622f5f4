"""Function transformations that run while tracing, such as `grad`. It may import all of the tracer."""
