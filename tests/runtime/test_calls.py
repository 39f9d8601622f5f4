"""Dispatch, library calls, errors, and what is left behind after each."""

import gc
import sys
import threading
import traceback
import weakref

import numpy as np
import pytest

from jitcore.runtime import memory
from jitcore.runtime.calling.abi import FAILURE_WORDS, UnexpectedResult
from jitcore.runtime.calling.guards import Argument, Attribute, Equals, Is, Item, Known, Read, TypeIs
from jitcore.runtime.entry import MISS, Entry, Shortcut, Site, Variant
from jitcore.toolchain.types import I32, I64, PTR
from tests.runtime.hosts import INT, RETURN_VECTOR, VECTOR, WHOLE_VECTOR, link, program, reads, variant

A = Argument(0)


def report(site, exception, args, kwargs):
    return site, exception, args, kwargs


def forward(guards, answer, shape=(1, ())):
    return Variant(shape, guards, python=lambda *args, **kwargs: answer)


def test_the_newest_matching_variant_runs():
    entry = Entry(lambda *args, **kwargs: (args, kwargs))
    any_int, one = forward([TypeIs(A, int)], "int"), forward([Equals(A, 1)], "one")
    entry.add(any_int)
    entry.add(one)
    assert [entry.call(x) for x in (1, 2, 2.0)] == ["one", "int", ((2.0,), {})]
    assert entry.call(1, k=2) == ((1,), {"k": 2})
    entry.remove(one)
    assert entry.call(1) == "int"


def test_keywords_are_part_of_the_call_shape():
    call = forward([Equals(Argument(2), 3)], "ok", (1, ("first", "second"))).call
    assert call(1, first=2, second=3) == call(1, **{"".join("first"): 2, "second": 3}) == "ok"
    for kwargs in ({}, {"first": 3}, {"second": 2, "first": 3}, {"first": 2, "second": 4}):
        assert call(1, **kwargs) is MISS


def test_a_variant_may_be_removed_during_its_own_call():
    entry, holder = Entry(lambda: "miss"), []

    def remove():
        entry.remove(holder.pop())
        gc.collect()

    def write(code):
        code.call(0, code.inputs)
        code.give(1, code.pack(5))

    holder.append(variant(write, [], [Site((), remove), Site((INT,), Shortcut.SINGLE)]))
    entry.add(holder[0])
    assert [entry.call(), entry.call()] == [5, "miss"]


def test_a_variant_that_stays_is_found_while_others_come_and_go():
    entry, rounds = Entry(lambda x: "miss"), 100
    entry.add(forward([], "found"))

    class Slow:
        @property
        def x(self):
            threading.Event().wait(1e-5)

    def churn():
        for _ in range(rounds):
            others = [forward([Is(Attribute(A, "x"), 1)], "other") for _ in range(3)]
            for change in (entry.add, entry.remove):
                for other in others:
                    change(other)
                    threading.Event().wait(1e-5)

    thread = threading.Thread(target=churn)
    thread.start()
    while thread.is_alive():
        assert entry.call(Slow()) == "found"


def test_cycles_through_an_entry_are_collected():
    class Function:
        def method(self, *args):
            pass

    function = Function()
    function.entry = Entry(function.method)
    sites = [Site((), function.method, (Is(A, function),))]
    function.variant = Variant((0, ()), [Is(Known(function), function)], code=1, sites=sites, recover=function.method)
    function.entry.add(function.variant)
    function.call = function.variant.call
    alive = weakref.ref(function)
    del function, sites
    gc.collect()
    assert alive() is None


def library_program(handler):
    """Calls `handler(a)` for a vector and an int, with the GIL released and blocks live, and returns the vector."""
    guards = Read(Item(A, 0), VECTOR, 0), Read(Item(A, 1), INT, 4)

    @program([VECTOR], RETURN_VECTOR, Site((WHOLE_VECTOR,), handler, guards), recover=report)
    def call(code):
        code.allocate(10)
        code.poll()
        dropped = code.call(1, code.inputs)
        code.poll()
        code.release(dropped.load(PTR))
        code.give(0, code.call(1, code.inputs))

    return call


def test_a_library_call():
    assert library_program(lambda a: (np.sort(a), 1))(np.array([2.0, 1.0])).tolist() == [1, 2]


def test_a_library_call_that_raises_keeps_its_traceback():
    def broken(a):
        raise np.linalg.LinAlgError("singular")

    a = np.ones(2)
    site, error, args, kwargs = library_program(broken)(a)
    assert (site, type(error), kwargs) == (1, np.linalg.LinAlgError, {}) and args[0] is a
    assert [frame.name for frame in traceback.extract_tb(error.__traceback__)] == ["broken"]


def test_an_unexpected_result():
    site, error, *_ = library_program(lambda a: (a, 1.5))(np.ones(2))
    assert (site, type(error), error.value[1]) == (1, UnexpectedResult, 1.5)


@pytest.mark.parametrize("handler", [lambda a: (a, 1), lambda a: (a[1:], 1), lambda a: (a, None), lambda a: a[9]])
def test_library_calls_leak_nothing(handler):
    call, a = library_program(handler), np.ones(2)
    call(a)
    references = sys.getrefcount(a), sys.getrefcount(a.dtype)
    objects = sys.getallocatedblocks()
    with memory.counting() as counts:
        for _ in range(1000):
            call(a)
    assert sys.getallocatedblocks() - objects < 500
    assert (sys.getrefcount(a), sys.getrefcount(a.dtype)) == references
    assert counts.mallocs == counts.frees > 0


def test_only_the_first_failure_is_kept_and_write_backs_still_run():
    written, result = [], np.ones(2)

    def write(code):
        code.give(0, code.inputs)
        code.fail(1, *range(FAILURE_WORDS))
        code.fail(1, *[0] * FAILURE_WORDS)
        code.support("jc_call", I32, 2, code.inputs, code.inputs)
        code.call(3, code.pack(1))
        code.call(3, code.pack(2))

    library = link(write)
    sites = [
        RETURN_VECTOR,
        Site((INT,) * FAILURE_WORDS, IndexError),
        Site((), lambda: 1 / 0),
        Site((INT,), written.append),
    ]
    call = Variant((0, ("a",)), reads(VECTOR), code=library["host"], sites=sites, recover=report, keep=library).call
    references = sys.getrefcount(result)
    site, error, args, kwargs = call(a=result)
    assert (site, error.args, args, written) == (1, tuple(range(FAILURE_WORDS)), (), [1, 2])
    assert id(kwargs.pop("a")) == id(result)
    assert sys.getrefcount(result) == references


def test_a_failure_handler_that_raises():
    with pytest.raises(ZeroDivisionError):
        program([], Site((), lambda: 1 / 0))(lambda code: code.fail(0))()


def test_results():
    def write(code):
        with code.fn.count(0, code.word(0)) as site:
            code.support("jc_return", I32, site.to(I64), code.inputs)

    call = program([INT], Site((INT,), lambda n: [n]), Site((INT,), Shortcut.NONE), Site((), Shortcut.TUPLE))(write)
    assert [call(n) for n in range(4)] == [None, [1], None, ()]


def test_unbounded_recursion_through_a_handler():
    call = program([], Site((), lambda: call()))(lambda code: code.give(0, code.inputs))
    with pytest.raises(RecursionError):
        call()
