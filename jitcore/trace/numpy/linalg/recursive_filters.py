"""`lfilter` and `sosfilt` of `scipy.signal`. Rows run side by side, and each keeps its delays in registers.

Both are the transposed direct form II, with SciPy's order of operations: a recurrence would magnify any other rounding.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence

from jitcore.ir.terms import Term
from jitcore.ir.types import F32, F64, ScalarType
from jitcore.ir.values import Value, const, static
from jitcore.trace.control import flow
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import require
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import Array, Traced, element_type
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.core.index_helpers import inserted, replaced
from jitcore.trace.numpy.library_calls import library
from jitcore.trace.numpy.shape import shapes

Index = Sequence[Value]
Step = Callable[[Term, Sequence[Term]], tuple[Term, Sequence[Term]]]  # a sample and the delays, to the next of each

_MOST_DELAYS = 24  # each of which takes code of its own


def lfilter(b: Traced, a: Traced, x: Traced, axis: Traced = -1, zi: Traced = None) -> Traced:
    ir, signal = builder(), _Signal(x, axis, zi)
    numerator, denominator = (shapes.at_least(1, taps) for taps in (b, a))
    type, lengths = (
        signal.type_with(numerator, denominator),
        [static(t.extents[0]) or 0 for t in (numerator, denominator)],
    )
    count = max(lengths) - 1
    if not (numerator.ndim == denominator.ndim == 1 and lengths[0] and lengths[1] > 1 and count <= _MOST_DELAYS):
        raise Unsupported("a filter that has no feedback, or is not of a low and constant order")
    first = _item(denominator, type, 0)
    forward, back = (
        [(_item(taps, type, k) if k < length else first.like(0)) / first for k in range(count + 1)]
        for taps, length in zip((numerator, denominator), lengths, strict=True)
    )

    def step(sample: Term, delays: Sequence[Term]) -> tuple[Term, Sequence[Term]]:
        y, inputs = delays[0] + forward[0] * sample, [sample * tap for tap in forward[1:]]
        sums = [*map(Term.__add__, delays[1:], inputs), inputs[-1]]
        return y, [total - y * tap for total, tap in zip(sums, back[1:], strict=True)]

    def own() -> Traced:
        result, final = (arrays.allocate(type.dtype, shape) for shape in (signal.x.extents, state))
        return signal.run(step, result, final, count, lambda row, k: inserted(row, signal.axis, const(k)))

    state = replaced(signal.x.extents, signal.axis, const(count))
    is_valid = ir.all([signal.fits(state), first.not_equal(0).value])
    return flow.branch(
        is_valid, own, lambda: library.call(sys.modules["scipy.signal"].lfilter, [b, a, x, axis, zi], {})
    )


def sosfilt(sos: Traced, x: Traced, axis: Traced = -1, zi: Traced = None) -> Traced:
    ir, signal, table = builder(), _Signal(x, axis, zi), shapes.at_least(2, sos)
    type, count = signal.type_with(table), static(table.extents[0]) or 0
    if table.ndim != 2 or static(table.extents[1]) != 6 or not 0 < 2 * count <= _MOST_DELAYS:
        raise Unsupported("a filter that is not of a few sections, and always as many")
    sections = [[_item(table, type, s, k) for k in range(6)] for s in range(count)]

    def step(sample: Term, delays: Sequence[Term]) -> tuple[Term, Sequence[Term]]:
        following = list[Term]()
        for (b0, b1, b2, _, a1, a2), near, far in zip(sections, delays[::2], delays[1::2], strict=True):
            y = b0 * sample + near
            following += [b1 * sample - a1 * y + far, b2 * sample - a2 * y]
            sample = y
        return sample, following

    def place(row: Index, k: int) -> Index:
        return [const(k // 2), *inserted(row, signal.axis, const(k % 2))]

    state = [const(count), *replaced(signal.x.extents, signal.axis, const(2))]
    require(ir.all(section[3].equal(1).value for section in sections), ValueError, "sos[:, 3] should be all ones")
    require(signal.fits(state), ValueError, "there are no samples to filter, or zi has an invalid shape")
    # SciPy keeps each row together in memory.
    result = arrays.allocate(type.dtype, signal.x.extents, [*signal.others, signal.axis])
    final = arrays.allocate(type.dtype, state, [*(k + 1 for k in signal.others), 0, signal.axis + 1])
    return signal.run(step, result, final, 2 * count, place)


def _item(x: Array, type: ScalarType, *index: Value | int) -> Term:
    return Term(builder(), arrays.load(x, index)).cast(type)


class _Signal:
    """The rows of an array along an axis, and any delays that they start with."""

    def __init__(self, x: Traced, axis: Traced, zi: Traced) -> None:
        self.x, self.initial = arrays.asarray(x), None if zi is None else arrays.asarray(zi)
        if not isinstance(axis := static_value(axis, "an axis"), int) or not -self.x.ndim <= axis < self.x.ndim:
            raise Unsupported("a filter along this axis")
        self.axis = axis % self.x.ndim
        self.others = [k for k in range(self.x.ndim) if k != self.axis]
        if not self.others and current().inputs.sizes.on_device:  # the library call warns that it takes the host
            raise Unsupported("a lone recurrence on a GPU")

    def type_with(self, *coefficients: Array) -> ScalarType:
        type = element_type(
            arrays.result_type(self.x, *coefficients, *([] if self.initial is None else [self.initial]))
        )
        if type not in (F32, F64):
            raise Unsupported(f"a filter of {type.dtype}")
        return type

    def fits(self, state: arrays.Shape) -> Value:
        """Whether there are samples, and any delays that are given have this shape."""
        b, given = builder(), state if self.initial is None else self.initial.extents
        if len(given) != len(state):
            raise Unsupported("delays with another number of axes")
        conditions = [b.apply("equal", n, m) for n, m in zip(given, state, strict=True)]
        return b.all([*conditions, b.apply("greater", self.x.extents[self.axis], 0)])

    def run(self, step: Step, result: Array, final: Array, count: int, place: Callable[[Index, int], Index]) -> Traced:
        """`place` gives the index of one of a row's delays, of which there are `count`."""
        b, type, initial = builder(), result.type.element, self.initial

        def along(*row: Value) -> None:
            def advance(i: Value, *delays: Value) -> list[Value]:
                at = inserted(row, self.axis, i)
                y, following = step(_item(self.x, type, *at), [Term(b, delay) for delay in delays])
                b.store(y.value, result.value, at)
                return [delay.value for delay in following]

            places = [place(row, k) for k in range(count)]
            start = [const(0, type) if initial is None else _item(initial, type, *at).value for at in places]
            delays = b.serial(0, self.x.extents[self.axis], advance, start)
            for delay, at in zip(delays, places, strict=True) if initial is not None else ():
                b.store(delay, final.value, at)

        b.nest([self.x.extents[k] for k in self.others], along)
        return result if initial is None else (result, final)
