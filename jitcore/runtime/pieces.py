"""Shares a large library call among threads. NumPy's and SciPy's routines let go of the GIL, but use one core."""

from __future__ import annotations

import contextvars
import itertools
import threading
from typing import Any

import numpy as np

from jitcore.runtime.calling.sites import Template
from jitcore.runtime.threads import get_num_threads

PIECE_TIME = 500_000  # nanoseconds, about: long beside handing over the GIL, and its result stays in a near cache
FEWEST_PIECES = 4


def in_pieces(call: Template, axis: int, multiple: int, time_each: int, *payload: Any) -> Any:
    """`call` on slices of its arrays along an axis, for a routine that treats those apart.

    A slice's length is a `multiple`, so that the routine groups rows as it would in the whole. `time_each` is a rough
    number of nanoseconds for an element.
    """
    arrays = [x for x in payload if type(x) is np.ndarray and -x.ndim <= axis < x.ndim]
    total = max((x.size for x in arrays), default=0) * time_each
    if total < FEWEST_PIECES * PIECE_TIME or (threads := get_num_threads()) == 1:
        return call.build(*payload)
    length = max(x.shape[axis] for x in arrays)
    step = max(length * PIECE_TIME // total // multiple, 1) * multiple
    if length < 3 * step:
        return call.build(*payload)

    def part(x: Any, start: int, count: int = step) -> Any:
        is_cut = type(x) is np.ndarray and -x.ndim <= axis < x.ndim and x.shape[axis] == length
        return x[(slice(None),) * (axis % x.ndim) + (slice(start, start + count),)] if is_cut else x

    def compute(start: int) -> Any:
        return call.build(*(part(x, start) for x in payload))

    def keep(result: Any, start: int) -> None:
        for whole, piece in zip(wholes, _arrays_of(result), strict=True):
            part(whole, start)[...] = piece

    def work() -> None:
        while not errors and (start := next(starts)) < length:
            try:
                keep(compute(start), start)
            except BaseException as error:
                errors[start] = error

    first = compute(0)
    wholes = [_lengthened(x, axis % x.ndim, length) for x in _arrays_of(first)]
    keep(first, 0)
    starts = itertools.count(step, step)  # unlike a range's iterator, threads can share it without the GIL
    errors: dict[int, BaseException] = {}
    helpers = _start(work, min(threads, length // step) - 1)
    work()
    for helper in helpers:
        helper.join()
    if errors:
        raise errors[min(errors)]
    return tuple.__new__(type(first), wholes) if isinstance(first, tuple) else wholes[0]


def _arrays_of(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


def _lengthened(x: Any, axis: int, length: int) -> Any:
    return np.empty_like(x, shape=(*x.shape[:axis], length, *x.shape[axis + 1 :]))


def _start(work: Any, count: int) -> list[threading.Thread]:
    """As many as can be started: the caller does whatever they do not."""
    started = []
    for _ in range(count):
        thread = threading.Thread(target=contextvars.copy_context().run, args=(work,), name="jitcore routine")
        try:
            thread.start()
        except RuntimeError:  # the interpreter is shutting down, or the process may have no more
            break
        started.append(thread)
    return started
