"""The GPU's `pipeline`, and its own passes: which kernels go to the device, and how loops become threads.

They may import the passes that every target runs, `schedule` and `analysis`, but not `cpu`.
"""
