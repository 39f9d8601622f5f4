"""The parameters of the traced function: numbers, arrays and their extents, with the guards on them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from numpy.typing import NDArray

from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import sources
from jitcore.ir.graph import Region
from jitcore.ir.ops import Effects
from jitcore.ir.types import I64, ArrayType, Type, scalar_type
from jitcore.ir.values import EXTENT, ONE, Interval, Value, Var, const, dense, product, static
from jitcore.runtime.calling import abi, guards
from jitcore.runtime.calling.guards import Packing, Path
from jitcore.trace.boundary.size_policy import SHORT, Extent, SizeHistory
from jitcore.trace.core.context import FIRST_ID
from jitcore.trace.core.hints import Hints
from jitcore.trace.core.signals import Retrace
from jitcore.trace.core.values import Array

_SMALL: Interval = (0, 2**31)
_WIDENINGS = 48  # of a range by a quarter, which takes it from 1 to any limit that matters


class Parameters:
    def __init__(self, body: Region, sizes: SizeHistory, hints: Hints) -> None:
        self.body, self.sizes, self.hints = body, sizes, hints
        self.guards: dict[guards.Guard, None] = {}
        self.words: list[int] = []  # for each parameter, where the guards put it
        self.examples: dict[Var, Any] = {}  # for each parameter, its value in this call
        self.fixable: dict[Var, Hashable] = {}  # the parameters that could be constants, with their keys in the hints
        self.extents: dict[Hashable, int] = {}
        self.snapshots: set[Value] = set()  # the arrays that stand for copies, and so must not change
        self.in_library = False  # whether a library's source is being traced
        self.library_sizes: dict[Hashable, tuple[Region, int]] = {}  # the ops that each call into it has built
        self._next_word = 0
        self._long: list[tuple[Hashable, Var]] = []

    def guard(self, guard: guards.Guard) -> None:
        self.guards[guard] = None

    def read(self, path: Path, leaf: abi.Leaf, kind: type[guards.Read] = guards.Read) -> int:
        word, self._next_word = self._next_word, self._next_word + leaf.words
        self.guard(kind(path, leaf, word))
        return word

    def parameter(self, type: Type, word: int, example: object, declared: Interval | None = None) -> Var:
        parameter = Var(type, None, declared)
        parameter.id = FIRST_ID + len(self.words)
        self.body.args.append(parameter)
        self.words.append(word)
        self.examples[parameter] = example
        return parameter

    def word_of(self, parameter: Var) -> int:
        return self.words[parameter.id - FIRST_ID]

    def _array(self, array: NDArray[Any], path: Path, word: int) -> Array:
        order, packing = guards.layout_of(array)
        self.guard(guards.Layout(word, array.ndim, order, packing))
        self.guard(guards.Writeable(word, guards.is_writeable(array)))
        shape = [self._extent((path, axis), n, word + 2 + axis) for axis, n in enumerate(array.shape)]
        type = dense(scalar_type(array.dtype), shape, order)
        if packing is not Packing.DENSE:
            unit = order[-1] if packing is Packing.UNIT else None
            strides = [self._stride(array, axis, word + 2 + array.ndim + axis, unit) for axis in range(array.ndim)]
            type = ArrayType(type.element, type.shape, tuple(strides), order)
        return Array(self.parameter(type, word, array), readonly=not guards.is_writeable(array))

    def extent(self, n: int, path: Path) -> Value:
        """An int that is the length of an axis, and is specialised as an array's is."""
        word = self.read(path, abi.PythonScalar(int))
        self.guard(guards.WordAtLeast(word, EXTENT[0]))
        self.guard(guards.WordAtMost(word, EXTENT[1]))
        return self._extent((path, 0), n, word)

    def _stride(self, array: NDArray[Any], axis: int, word: int, unit_axis: int | None) -> Value:
        if array.shape[axis] > 1 and axis == unit_axis:
            return ONE
        if array.shape[axis] > 1 and array.strides[axis] == 0:  # a broadcast axis has no say in a result's order
            self.guard(guards.WordIs(word, 0))
            return const(0)
        return self.parameter(I64, word, array.strides[axis] // array.itemsize)

    def _extent(self, key: Hashable, extent: int, word: int) -> Value:
        self.extents[key] = extent
        kind = Extent.STATIC if key in self.hints.fixed else self.sizes.classify(key, extent)
        if kind is Extent.STATIC:
            self.guard(guards.WordIs(word, extent))
            return const(extent)
        if kind is Extent.LONG:
            for other, parameter in self._long:
                if self.extents[other] == extent and self.sizes.always_equal(key, other):
                    self.guard(guards.WordsEqual(word, self.word_of(parameter)))
                    return parameter
            self.guard(guards.WordAtLeast(word, 2))
        parameter = self.parameter(I64, word, extent, (2, EXTENT[1]) if kind is Extent.LONG else EXTENT)
        self.fixable[parameter] = key
        if kind is Extent.LONG:
            self._long.append((key, parameter))
        return parameter

    def expect_size(self, value: Value) -> None:
        """The value bounds a slice, a loop or a shape. Guard that the ints in it stay small and not negative."""
        if not self.sizes.speculates:
            return
        for variable in value.variables():
            if variable in self.fixable and variable.declared is None and variable.type is I64:
                key, small = (self.fixable[variable], "small"), _SMALL[0] <= self.examples[variable] <= _SMALL[1]
                self.extents[key] = small
                if small and False not in self.sizes.seen.get(key, ()):
                    variable.declared, variable.interval = _SMALL, None
                    self.guard(guards.WordAtLeast(self.word_of(variable), _SMALL[0]))
                    self.guard(guards.WordAtMost(self.word_of(variable), _SMALL[1]))

    def expect_short(self, value: Value) -> None:
        """The value is a window's size or a slice's step. A small argument there is as good as a short axis."""
        if not (isinstance(value, Var) and value in self.fixable and isinstance(self.fixable[value], Path)):
            return
        key, example = (self.fixable[value], "short"), self.examples[value]
        self.hints.short[key] = example
        if 0 < example <= SHORT and self.sizes.classify(key, example) is Extent.STATIC:
            self.hints.fixed.add(self.fixable[value])
            raise Retrace

    def decide_option(self, value: Value, test: Callable[[Any], bool]) -> bool | None:
        """The outcome of a test of a number that was passed, which later calls must share. None leaves it to the run.

        A library tests its options, and the branches that are not taken would be most of its code.
        """
        if not (self.in_library or self.sizes.has_options) or self.sizes.only_program or not isinstance(value, Var):
            return None
        if value not in self.examples or not isinstance(path := self.fixable.get(value), Path):
            return None
        outcome = test(self.examples[value])
        self.guard(guards.Is(guards.Converted(path, test), outcome))
        return outcome

    def decide_at_least(self, shape: Sequence[Value], limit: int) -> bool | None:
        """Whether the shape has so many elements, which later calls must share. None if a length is computed."""
        size, variables = product(shape), product(shape).variables()
        if not variables:
            return (static(size) or 0) >= limit
        grows = all(factor > 0 for n in shape for monomial, factor in n.terms().items() if monomial)
        if self.sizes.only_program or not grows or not all(x in self.examples for x in variables):
            return None

        def is_large(values: dict[Var, int]) -> bool:
            return (static(size.substitute({x: const(n) for x, n in values.items()})) or 0) >= limit

        bounds = {x: int(self.examples[x]) for x in variables}
        answer = is_large(bounds)
        for _ in range(_WIDENINGS):
            wider = {x: n - n // 4 if answer else n + n // 4 + 1 for x, n in bounds.items()}
            bounds = wider if is_large(wider) == answer else bounds
        for x, n in bounds.items():
            self.guard((guards.WordAtLeast if answer else guards.WordAtMost)(self.word_of(x), n))
        return answer

    def settle_if_one(self, extent: Value) -> None:
        """Make it known whether the extent is 1, by guarding that its inputs stay above 1 or stay as they are."""
        if self.sizes.only_program:
            return
        for variable in _origins(extent):
            if (key := self.fixable.get(variable)) is None or variable not in self.examples:
                continue
            if variable is extent or key in self.extents:
                if self.examples[variable] < 2:
                    self.hints.fixed.add(key)
                    raise Retrace
                self.guard(guards.WordAtLeast(self.word_of(variable), 2))


def _origins(value: Value) -> list[Var]:
    """The variables that a value is computed from by arithmetic and choices alone, and those on the way."""
    found = list(value.variables())
    for variable in found:
        if (op := variable.owner) and op.kind is ops.IF:  # as on the sign of a slice's step
            found += [x for x in dict.fromkeys(y for x in sources(variable) for y in x.variables()) if x not in found]
        elif op and op.kind.effects == Effects.NONE and not op.regions:
            found += [x for x in dict.fromkeys(op.uses()) if x not in found]
    return found
