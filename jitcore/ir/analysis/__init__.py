"""Facts for the tracer, autodiff and the passes: ranges of integers, shared memory, and what the caller can see.

Each analysis defines the terms in which an op describes itself, and names no kind of op. So `ops` imports this
package, which imports only the IR's data structure.
"""
