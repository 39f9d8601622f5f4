"""The runtime for NVIDIA GPUs. It needs only the driver, which it opens when a GPU is first asked for.

It may import the rest of `runtime`, none of which imports it.
"""
