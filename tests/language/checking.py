"""Compares a program with plain Python, both with extents as constants and with extents as variables."""

import functools

from tests.support.cloning import clone
from tests.support.compare import Tolerance, assert_same_call
from tests.support.interpreted import interpreted


def check(fn, *builders_or_args, loose=False):
    are_builders = builders_or_args and all(map(callable, builders_or_args))
    for size_optimizations in (True, False):
        compiled = interpreted(fn, size_optimizations=size_optimizations)
        for build in builders_or_args if are_builders else [functools.partial(clone, builders_or_args)]:
            assert_same_call(compiled, fn, build, Tolerance.LOOSE if loose else Tolerance.TIGHT)
