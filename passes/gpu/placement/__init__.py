"""Decides which kernels run on the device, and where data is copied. It may import `analysis`."""
