"""Whole programs from more fields, one module a field, in the format of `bench.cases.programs`."""

from bench.cases.fields import discrete, fluids, fractals, learning, linear_algebra, numerics, signals

FIELDS = (linear_algebra, fluids, learning, fractals, signals, discrete, numerics)
PROGRAMS = [case for field in FIELDS for case in field.PROGRAMS]
