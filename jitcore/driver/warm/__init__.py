"""Warm starts: a process runs what an earlier one compiled, and imports the compiler only if it needs more.

It may import `disk_cache`, `tuning`, `settings`, and the runtime without `cuda`.
"""
