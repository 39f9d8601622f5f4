"""Local rewrites of the CPU's loops: stores, prefetches, zeroing and divisions. They may import `analysis`."""
