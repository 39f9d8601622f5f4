"""Compiles with threads and vectors forced on, so that small inputs take the paths that large ones do."""

import contextlib
import functools

from jitcore.api.jitted import Jitted
from jitcore.passes.options import Options
from jitcore.runtime import threads
from jitcore.settings import Settings
from tests.support.cloning import clone
from tests.support.compare import Tolerance, assert_same_call


def forced(fn, *, size_optimizations=True, **options):
    """Like `jit(fn, strict=True)`, with every loop that can be threaded and vectorised so."""
    options = Options(thread_threshold=1, band_rows=2, force_vectors=True, **options)
    return Jitted(fn, Settings(strict=True, cache=False, size_optimizations=size_optimizations, options=options))


@contextlib.contextmanager
def thread_count(count):
    before = threads.get_num_threads()
    threads.set_num_threads(count)
    try:
        yield
    finally:
        threads.set_num_threads(before)


def assert_forced_matches(fn, *builders_or_args, tolerance=Tolerance.TIGHT, size_optimizations=True):
    """Like `assert_matches`, forced, and on three threads however many CPUs there are."""
    compiled = forced(fn, size_optimizations=size_optimizations)
    are_builders = builders_or_args and all(map(callable, builders_or_args))
    with thread_count(3):
        for build in builders_or_args if are_builders else [functools.partial(clone, builders_or_args)]:
            assert_same_call(compiled, fn, build, tolerance)
    return compiled
