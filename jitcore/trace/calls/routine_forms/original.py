"""The call that a form restates, and what every form works with."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jitcore.ir.values import Value
from jitcore.runtime.calling import guards
from jitcore.trace.calls import library_source
from jitcore.trace.control import flow, iteration
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.registry import run_handler
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Keywords, Traced
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.library_calls.probe import Probe
from jitcore.trace.numpy.reductions import reductions

Form = Callable[..., Traced]


@dataclass(frozen=True)
class Original:
    """`name` is as in `library_calls.tables`, and `library_call` takes arguments and keywords."""

    name: str
    function: Callable[..., Any]
    library_call: Callable[[Sequence[Traced], Keywords], Traced]
    args: Sequence[Traced]
    keywords: Keywords

    def leave(self) -> Traced:
        """Leave the call to the library."""
        return self.library_call(self.args, self.keywords)

    def unless(self, condition: Value, restated: Callable[[], Traced]) -> Traced:
        """`restated()` where the condition holds. Elsewhere the library gives its own answer, or its own error."""
        return flow.branch(condition, restated, self.leave)

    def restate(self, form: Form, args: Sequence[Traced], keywords: Keywords) -> Traced:
        return run_handler(functools.partial(form, self), args, keywords)

    def with_arguments(self, *args: Traced, **keywords: Traced) -> Traced:
        return abstract.call(self.function, args, keywords)

    def laid_out(self, result: Traced) -> Traced:
        """A copy in the dtype and memory order that the library gives, where those follow no simple rule."""
        return _like(Probe(self.name, self.function, self.args, self.keywords).run().result, result)


def _like(example: Any, result: Traced) -> Traced:
    if isinstance(example, tuple):
        return tuple.__new__(type(example), map(_like, example, iteration.unpack(result)))
    x = arrays.asarray(result)
    expect(x.ndim == np.ndim(example))
    copy = arrays.copy(x, example.dtype, guards.layout_of(np.asarray(example))[0])
    return copy if isinstance(example, np.ndarray) else arrays.only_element(copy)


def from_source(original: Original, /, *args: Traced, **keywords: Traced) -> Traced:
    """The form of a routine that the library itself writes in terms of sorts, transforms and factorisations."""
    return library_source.call(inspect.unwrap(original.function), args, keywords, original.leave, at_any_cost=True)


def on_gpu() -> bool:
    return current().inputs.sizes.on_device


def expect(condition: object) -> None:
    if not condition:
        raise Unsupported("this form of a routine")


def has_elements(x: Array) -> Value:
    return builder().all(builder().apply("greater", n, 0) for n in x.extents)


def is_finite(x: Array) -> Value:
    return abstract.truth(reductions.reduce_ufunc(np.logical_and, abstract.call(np.isfinite, [x], {}), None))


def have_one_shape(first: arrays.Shape, second: arrays.Shape) -> Value:
    expect(len(first) == len(second))
    return builder().all(builder().apply("equal", n, m) for n, m in zip(first, second, strict=True))
