"""The back end for NVIDIA GPUs: kernels as NVVM IR, and a native host function that launches them.

It extends `backends.llvm`, and does not import `cpu`.
"""
