"""The verbs that only the CPU has: `vectorize` and `parallel`. They may import `schedule` and `analysis`."""
