"""Forces on small inputs what only large or unusual ones would meet: threads, vectors, splits and surprises."""

import contextlib
import functools
import math

import pytest

from jitcore.api.jitted import Jitted
from jitcore.driver.cost_model import estimates
from jitcore.driver.mixed import scopes
from jitcore.ir.types import F64
from jitcore.ir.values import FALSE
from jitcore.passes.options import Options
from jitcore.runtime import threads
from jitcore.settings import Settings
from jitcore.trace.boundary import outside_lists, outside_state
from jitcore.trace.core.context import current
from jitcore.trace.core.errors import require_machine_number
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Scalar
from jitcore.trace.interpreter import expressions, regions, statements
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


@contextlib.contextmanager
def forced_copies():
    """Every list and dict of the caller's counts as long."""
    with pytest.MonkeyPatch.context() as patch:
        for module in (outside_lists, outside_state):
            patch.setattr(module, "SHORT_LIST", 0)
            patch.setattr(module, "SHORT_TABLE", 0)
        yield


@contextlib.contextmanager
def forced_splits(chooses):
    """The tracer refuses each statement that `chooses(file, line)`, and every region and callee is worth compiling."""

    def refusing(execute, frame, node):
        if type(node) is not regions.Exit and chooses(frame.definition.file, node.lineno):
            raise Unsupported("a statement that the test leaves to Python")
        execute(frame, node)

    with pytest.MonkeyPatch.context() as patch:
        for kind, execute in list(statements._EXECUTORS.items()):
            patch.setitem(statements._EXECUTORS, kind, functools.partial(refusing, execute))
        patch.setattr(estimates, "estimate", lambda *_: estimates.Estimate(math.inf, 1e9, 1))
        patch.setattr(scopes, "holds_large_array", lambda items, size=0: True)
        yield


@contextlib.contextmanager
def forced_exits(chooses):
    """Makes surprises of expressions. `chooses(file, node)` gives None, or the number that is one as its value.

    A chosen expression whose value is no real number is always a surprise.
    """

    def surprising(evaluate, frame, node):
        value = evaluate(frame, node)
        if hasattr(node, "lineno") and (unwanted := chooses(frame.definition.file, node)) is not None:
            is_real = isinstance(value, Scalar) and value.value.scalar.kind in "biuf"
            with current().operation("surprise"):
                b = current().b
                require_machine_number(b.apply("not_equal", b.cast(value.value, F64), unwanted) if is_real else FALSE)
        return value

    with pytest.MonkeyPatch.context() as patch:
        for kind, evaluate in list(expressions._EVALUATORS.items()):
            patch.setitem(expressions._EVALUATORS, kind, functools.partial(surprising, evaluate))
        yield
