"""Facts about a graph that the tracer, autodiff and the passes all need. It imports only `ir`."""
