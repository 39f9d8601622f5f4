"""Compares a program with plain Python: interpreted with extents as variables, and as native code."""

import functools

import numpy as np
import pytest

from jitcore.trace.tracer import Refused
from tests.support.cloning import clone
from tests.support.compare import Tolerance, assert_matches, assert_same_call
from tests.support.interpreted import interpreted

X = np.random.default_rng(0).normal(size=24)
K = np.random.default_rng(1).integers(0, 10, 24)
M = np.random.default_rng(2).normal(size=(20, 5))


def check(fn, *builders_or_args, loose=False):
    """As `assert_matches`. All the calls go to one compiled function, so later ones test its guards."""
    are_builders = builders_or_args and all(map(callable, builders_or_args))
    for build in builders_or_args if are_builders else [functools.partial(clone, builders_or_args)]:
        symbolic = interpreted(fn, size_optimizations=False)
        assert_same_call(symbolic, fn, build, Tolerance.LOOSE if loose else Tolerance.TIGHT)
    return assert_matches(fn, *builders_or_args, loose=loose)


def matches(*calls, loose=False):
    """Turns a program into a test of it. Each call is a tuple of arguments, or a function that builds one."""
    builders = [call if callable(call) else functools.partial(clone, call) for call in calls or [()]]

    def decorate(fn):
        def test():
            check(fn, *builders, loose=loose)

        return test

    return decorate


def refused(reason, *args):
    """Turns a program into a test that it is left to plain Python, and for this reason."""

    def decorate(fn):
        def test():
            with pytest.raises(Refused) as caught:
                interpreted(fn)(*clone(args))
            assert reason in caught.value.reason.what

        return test

    return decorate
