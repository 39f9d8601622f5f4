"""Errors and jumps that pass through a driver's own `try` and `with` statements, from regions inside them."""

import contextlib
import linecache
import traceback

import numpy as np
import pytest

import jitcore
from tests.support.forced import forced_exits, forced_splits

pytestmark = pytest.mark.filterwarnings("ignore:.*as plain Python(?!.*bug):jitcore.FallbackWarning")


def outcome(fn, *args):
    """The result, or the class of the error, with its frames and those of its context."""
    try:
        with forced_splits(lambda file, line: linecache.getline(file, line).endswith("# split\n")):
            return fn(*args)
    except Exception as raised:
        errors = filter(None, (raised, raised.__context__))
        return type(raised), [[(at.name, at.lineno) for at in traceback.extract_tb(x.__traceback__)] for x in errors]


def continues_through_a_cleanup(x, n):
    seen = skipped = 0
    for i in range(3):
        try:
            if i >= n:
                continue  # split
        finally:
            seen += i
        skipped += 1
    return seen, skipped


def catches_from_a_region(x, n):
    try:
        n += 1  # split
        x[0] += 1
        x[n + 5] = 1
    except IndexError as error:
        raise KeyError from error


def raises_again_by_name(x, n):
    try:
        n += 1  # split
        x[0] += 1
        x[n + 5] = 1
    except IndexError as error:
        raise error  # split


def fails_after_resuming(x, n):
    with contextlib.suppress(KeyError):
        n += 2**40  # split
        x[0] += 1
        n = n * n
        x[n // n + 5] = 1


def resumes_in_a_loop_with_a_side_exit(x, n):
    n += 2**62  # split
    for i in range(3):
        x[i] += 1
        n += n
        if i == 5:
            print(n)  # split
    return n, x.tolist()


def reads_a_cell_that_was_deleted(x, n):
    def forget():
        nonlocal n
        del n

    forget()  # split
    x[0] += 1
    return n


@pytest.mark.parametrize(
    "fn",
    [
        continues_through_a_cleanup,
        catches_from_a_region,
        raises_again_by_name,
        fails_after_resuming,
        reads_a_cell_that_was_deleted,
        resumes_in_a_loop_with_a_side_exit,
    ],
)
def test_it_ends_as_in_python(fn):
    assert outcome(jitcore.jit(fn), np.zeros(3), 1) == outcome(fn, np.zeros(3), 1)


def test_python_leaves_a_loop_with_a_side_exit_to_the_driver():
    def count_up(x, n):
        x[0] += 1
        items = (k for k in range(n, 7))
        for i in items:
            if i == 2:
                continue
            yield i

    with forced_exits(lambda file, node: 0 if getattr(node, "value", None) == 7 else None):
        assert outcome(lambda: list(jitcore.jit(count_up)(np.zeros(3), 0))) == list(count_up(np.zeros(3), 0))


def test_an_error_in_a_generator_shows_the_line_that_asked_for_the_item():
    def items(x):
        yield x[5]

    def first(x):
        pending = items(x)
        return next(pending)

    assert outcome(jitcore.jit(first, strict=True), np.zeros(3)) == outcome(first, np.zeros(3))
