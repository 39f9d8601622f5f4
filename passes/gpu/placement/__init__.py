"""Decides which kernels run on the device, and where data is copied to and from it."""
