"""Lists whose length is known only at run time. Of the tracer, it may import `core` and `control`."""
