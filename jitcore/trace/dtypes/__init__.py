"""NumPy's dtypes that the IR lacks: dates, durations and records, as wrappers of plain integers.

It may import the rest of the tracer up to `numpy`.
"""
