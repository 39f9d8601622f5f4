"""The run-time representations of lists. Of the tracer, it may import `core`."""
