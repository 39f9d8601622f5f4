"""What every target shares. It imports neither `cpu` nor `cuda`.

`emitter` does scalar ops, memory access and control flow, with `elementwise` and `math`. `serial` adds what needs the
host's runtime, and `program` the function that a call enters.
"""
