"""`profile`. While one is open, calls go to a second build of each function, which has probes around its kernels.

It may import every other package but `cli`.
"""
