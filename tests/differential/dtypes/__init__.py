"""Random array programs on dates, durations and records."""
