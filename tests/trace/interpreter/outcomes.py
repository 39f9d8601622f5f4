"""Compares small programs with CPython by the `repr` of their results, which shows classes, order and signs."""

import numpy as np
import pytest

import jitcore
from jitcore.trace.tracer import Refused
from tests.support.cloning import clone
from tests.support.interpreted import interpreted

REFUSED = "refused"


def outcome(fn, args):
    try:
        with np.errstate(all="ignore"):
            return repr(fn(*args))
    except Refused as refused:
        return REFUSED, refused.reason.what
    except Exception as error:
        return type(error)


def compiles(fn, *args):
    """The program compiles, and gives CPython's result or the same class of error."""
    got, want = outcome(interpreted(fn), clone(args)), outcome(fn, clone(args))
    assert got == want, (got, want)


def never_wrong(fn, *args):
    """The same, except that it may be left to CPython."""
    got, want = outcome(interpreted(fn), clone(args)), outcome(fn, clone(args))
    assert isinstance(got, tuple) or got == want, (got, want)


def follows(fn, *changes, args=()):
    """One compiled function sees each change, all of which alter the outcome."""
    compiled, before = jitcore.jit(fn, strict=True), None
    for change in (lambda: None, *changes):
        change()
        got, want = outcome(compiled, args), outcome(fn, args)
        assert got == want != before, (got, want, before)
        before = want


def table(*programs):
    """Parametrizes `fn` with lambdas, each named after its line."""
    return pytest.mark.parametrize("fn", programs, ids=[f"line{fn.__code__.co_firstlineno}" for fn in programs])
