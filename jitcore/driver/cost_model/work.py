"""The time that Python would spend on the ops of a trace, less what they spend on calls back to it."""

from __future__ import annotations

import functools
import math

from jitcore.driver.cost_model.boxing import SETUP, WRITING_BACK, rows_in
from jitcore.ir import ops
from jitcore.ir.analysis.ranges import fits_int64
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Op, Region
from jitcore.ir.location import Origin
from jitcore.ir.ops.elementwise import Pure
from jitcore.ir.types import ArrayType
from jitcore.ir.values import FALSE, Const, Value, Var, const, static
from jitcore.passes.routines.linalg.on_cpu import needs_no_python
from jitcore.runtime.random.site_matching import native_draw
from jitcore.trace.core.context import Operands
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.tracer import Refused, TraceResult

# Nanoseconds that CPython and NumPy take, and compiled code does not:
SCALAR_OP = 50
STATEMENT = 30
PLAIN_OP = 20  # on Python's own numbers
LABELLED_OP = 3000  # on an element of a Series or a DataFrame
BUILT_IN_CALL = 60  # that loops over a short string or list
BUILT_IN_STEP = 4  # of a loop in C over a list, as in `sum`
ARRAY_OP = 700
DRAW = 200  # of one random number
ELEMENT = 0.5  # of an array that is fused away
# Nanoseconds that compiled code adds:
ENTRY = 1500  # to a region, and back
GUARD = 12
PYTHON_CALL = 250
BOXED_NUMBER, BOXED_ARRAY = 40, 200  # on the way to such a call or from it

UNKNOWN_COUNT = 200  # of iterations or elements
FEW = 2  # iterations, where a wrong guess would be paid for again and again
USES_OF_A_KEY = 8  # in a table that is searched as well as filled

# What Python spends on a table or on text is no more than one operation, whatever ops stand for it here.
# A string keeps its hash, which compiled code has to work out each time.
_RESTATED = {Operands.KEY: PLAIN_OP, Operands.TEXT: PLAIN_OP, Operands.TEXT_KEY: 0}
_OPERATIONS = {Operands.PLAIN: PLAIN_OP, Operands.LABELLED: LABELLED_OP, **_RESTATED}
_CHANGES_TO_LISTS = ("append", "setitem")
_FOLDING_DEPTH = 8
_WHOLE_ARRAYS = (ops.MAP, ops.ASSIGN, ops.FORALL, ops.MATMUL, ops.NONZERO, ops.SEARCH)
_NATIVE_IF_SHORT = (ops.SORT, ops.ARGSORT, ops.UNIQUE, ops.FFT)  # so any call to Python is nothing beside their work


class WorkModel:
    scalar_op = SCALAR_OP

    def __init__(self, traced: TraceResult, unknown_count: int) -> None:
        self.traced, self.unknown_count, self.largest = traced, unknown_count, 0
        self.per_iteration: float | None = None
        self.depth = 0  # of the loops around the present op
        self.longest = 0  # of the loops whose counts are known
        examples = zip(traced.function.body.args, traced.examples, strict=True)
        self.examples: dict[Var, Value] = {x: const(example) for x, example in examples if type(example) is int}

    def example(self, value: Value, depth: int = _FOLDING_DEPTH) -> Value:
        """The value in this call, as far as it follows from the inputs' sizes, as a slice's length does."""
        for x in value.variables() if depth else ():
            if x not in self.examples and (op := x.owner) and isinstance(op.kind, Pure) and x.scalar.kind in "bi":
                operands = [self.example(operand, depth - 1) for operand in op.operands]
                is_known = all(isinstance(y, Const) and y.scalar.kind in "bi" and fits_int64(y) for y in operands)
                self.examples[x] = (op.kind.fold(Builder(Region(), op.loc), operands, op.attrs) if is_known else x) or x
        return value.substitute(self.examples)

    def count(self, value: Value, unknown: int = UNKNOWN_COUNT) -> int:
        known = static(self.example(value))
        self.longest = max(self.longest, known or 0)
        return unknown if known is None else max(known, 0)

    def gain(self, region: Region, *, certain: bool) -> float:
        """Ops from one place are one operation of the user's."""
        saved: dict[Origin, float] = {}
        total = 0.0
        for op in region.ops:
            own, operands = 0.0, self.traced.operands.get(_place(op))
            scalar_op = _OPERATIONS[operands] if operands else self.scalar_op
            if isinstance(op.kind, ops.Call) and self.is_native_draw(op):
                own = DRAW
            elif needs_no_python(op) or op.kind in _NATIVE_IF_SHORT:
                own = ARRAY_OP
            elif isinstance(op.kind, ops.Call):
                is_periodic = op.attrs.get("transfer") == "in"  # a `while` loop's look at what other threads have done
                time = self.call_time(op, FEW if self.depth else self.longest)
                total -= time * (0 if is_periodic else 1 if certain else _chance(op))
            elif operands in _RESTATED and op.regions and is_one_operation(op):
                is_for_each_key = op.kind is ops.FOR and any(
                    x.kind is ops.LOOP for x in op.walk()
                )  # as in `set(items)`
                own = scalar_op * (self.trips(op) if is_for_each_key else 1)
            elif op.kind is ops.IF and is_one_operation(op) and not any(map(_is_work, op.walk())):
                own = scalar_op  # its arms are our own slow paths, such as the growing of a list
            elif op.kind is ops.IF:
                total += self.branch(op, certain)
            elif op.kind in _WHOLE_ARRAYS or (op.kind.is_loop and is_one_operation(op)):
                own = self.operation(op)
            elif op.kind.is_loop:
                total += self.loop(op, certain)
            elif op.kind is not ops.CHECK:
                own = scalar_op
            saved[_place(op)] = max(saved.get(_place(op), 0), own)
        return total + sum(saved.values())

    def branch(self, op: Op, certain: bool) -> float:
        is_test = op.loc[0].op == "while"
        arms = [arm for arm in op.regions if arm.ops or not is_test]
        gains = [self.gain(arm, certain=certain and is_test) for arm in arms]
        losses = (gain for gain, arm in zip(gains, arms, strict=True) if not leaves(arm))
        # Within one operation, an arm that calls Python is a last resort, unless both do.
        return max(gains, default=0) if is_one_operation(op) else max([0, *gains]) + min([0, *losses])

    def is_built_in(self, op: Op) -> bool:
        return op.kind not in _WHOLE_ARRAYS and self.traced.operands.get(_place(op)) is Operands.PLAIN

    def operation(self, op: Op) -> float:
        if self.is_built_in(op):
            return BUILT_IN_CALL + BUILT_IN_STEP * sum(self.count(n, FEW) for _, n in op.kind.trip_counts(op))
        return ARRAY_OP + ELEMENT * self.elements(op)

    def trips(self, loop: Op) -> int:
        return next((self.count(n, self.unknown_count) for _, n in loop.kind.trip_counts(loop)), self.unknown_count)

    def boxing(self, region: Region) -> float:
        """Of the dearest way out, and of the last note for each place of the caller's.

        A list of unknown length is taken to have an item for each step of a loop.
        """
        notes = {op.attrs["slot"]: self.rows(op, self.longest) for op in region.walk() if op.kind is ops.PUBLISH}
        return self.returning(region) + sum(notes.values())

    @functools.cached_property
    def setup(self) -> float:
        """The part of that which does not depend on the lengths, and which `boxing` leaves out."""
        ends = [op for op in self.traced.function.body.walk() if op.kind.hands_to_caller]
        notes = {op.attrs["slot"]: self.setup_of(op) for op in ends if op.kind is ops.PUBLISH}
        returned = max((self.setup_of(op) for op in ends if op.kind is ops.RETURN), default=0)
        return returned + sum(x + WRITING_BACK for x in notes.values() if x)

    def setup_of(self, op: Op) -> float:
        return SETUP * sum(1 for _ in rows_in(self.traced.sites[op.attrs["site"]].template))

    def returning(self, region: Region) -> float:
        own, inner = 0.0, [0.0]
        for op in region.ops:
            if op.kind is ops.RETURN:
                own += self.rows(op, self.longest)
            elif op.kind is ops.FOR and is_one_operation(op):  # it may hand over a list's items one by one
                count = self.count(op.kind.trip_counts(op)[0][1], self.longest)
                share = max(self.longest // max(count, 1), 2 * FEW)  # the length of an item that is a list itself
                own += count * sum(self.call_time(x, share) for x in op.body.ops if x.attrs.get("transfer") == "out")
            elif op.kind is ops.IF:
                inner += map(self.returning, op.regions)
        return own + max(inner)

    def rows(self, op: Op, unknown: int) -> float:
        """Of the lists that it hands to Python. `unknown` stands for a length that only a run can tell."""
        keys = unknown // (USES_OF_A_KEY if self.traced.searches_tables else 1)
        return sum(
            x.nanoseconds * self.count(op.operands[x.column].array.shape[0], keys if x.is_of_table else unknown)
            for x in rows_in(self.traced.sites[op.attrs["site"]].template)
        )

    def call_time(self, call: Op, unknown: int) -> float:
        values = (*call.operands, *call.results)
        boxing = sum(BOXED_ARRAY if isinstance(x.type, ArrayType) else BOXED_NUMBER for x in values)
        return PYTHON_CALL + boxing + (self.setup_of(call) + self.rows(call, unknown) if "site" in call.attrs else 0)

    def is_native_draw(self, call: Op) -> bool:
        return "site" in call.attrs and native_draw(self.traced.sites[call.attrs["site"]]) is not None

    def elements(self, op: Op) -> int:
        """Those that it computes from others. Filling an array takes compiled code as long as NumPy."""
        nest = [inner for inner in op.walk() if inner.kind.is_loop]
        if not any(inner.kind is ops.LOAD for inner in op.walk()):
            return 0
        count = math.prod(self.count(n) for inner in nest[:2] for _, n in inner.kind.trip_counts(inner))
        self.largest = max(self.largest, count)
        return count

    def iteration(self, loop: Op) -> float:
        self.depth += 1
        each = self.scalar_op + self.gain(loop.body, certain=True)
        self.depth -= 1
        return each

    def loop(self, op: Op, certain: bool) -> float:
        is_first, self.per_iteration = self.per_iteration is None, self.per_iteration or 0
        each = self.iteration(op)
        self.per_iteration = each if is_first else self.per_iteration
        never_repeats = any(x.kind is ops.RETURN for x in op.body.ops) or op.body.yields[-1:] == [FALSE]
        if each < 0 and not never_repeats:
            reason = Unsupported("a call to Python in each iteration of a loop that does little else")
            reason.origin = next((x.loc[0] for x in op.walk() if isinstance(x.kind, ops.Call)), op.loc[0])
            raise Refused(reason, self.traced.cheap_guards, [])
        return each * (1 if never_repeats else self.trips(op))


def is_one_operation(op: Op) -> bool:
    """Whether it is all one operation of the user's."""
    return len(set(map(_place, op.walk()))) == 1


def is_on_whole_arrays(op: Op) -> bool:
    return op.kind in _WHOLE_ARRAYS


def _is_work(op: Op) -> bool:
    return is_on_whole_arrays(op) or isinstance(op.kind, ops.Call)


def _place(op: Op) -> Origin:
    return op.loc[0]._replace(op="")


def _chance(call: Op) -> float:
    """Of a call under a condition. Output is rare, and so is the last resort of a helper.

    Any other may be frequent. If that would lose, it becomes a side exit, and those are counted as they happen.
    """
    is_output = call.attrs.get("outside") and call.attrs["name"] not in _CHANGES_TO_LISTS
    return 0 if is_output or call.loc[0].caller else 0.5


def leaves(region: Region) -> bool:
    return any(op.kind is ops.RETURN or (op.kind is ops.CHECK and op.operands[0] == FALSE) for op in region.ops[-1:])
