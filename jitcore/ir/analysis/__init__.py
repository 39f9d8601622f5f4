"""Facts that the tracer, autodiff and the passes all need: ranges of integers, and which arrays share memory.

Each analysis defines the terms in which an op describes itself, and names no kind of op. So `ops` imports this
package, which imports only the IR's data structure.
"""
