"""What the benchmarks share: contestants, suites, validation and the comparison with a baseline."""
