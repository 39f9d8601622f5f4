"""Replaces a chain of branches on single bits, as in a CRC or a shift register, by one look-up in a table.

Shifts, masks and `^` are linear over GF(2), and so is a choice between two values that differ by a constant. The end
of such a chain is therefore what it would be if no branch were taken, `^` a function of the bits that are tested.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jitcore.ir import ops
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.ops.elementwise import BitwiseAnd, Division, Pure
from jitcore.ir.rewriter import Replacer
from jitcore.ir.types import I64, ScalarType
from jitcore.ir.values import ZERO, Const, Index, Value, const
from jitcore.passes.options import Options
from jitcore.passes.simplify.dce import dce

_WIDTH = 64
_MOST_TESTS, _LEAST_TESTS = 8, 4  # for one table

# A bit is the `^` of some symbols, and is written as the set of their numbers. Symbol 0 is the constant 1.
Bit = int
Form = list[Bit]  # an integer, extended to 64 bits, with the lowest first
Shifts = dict[tuple[Value, int], int]  # the `^` of some values, each shifted right so far and then masked


class _Plan(NamedTuple):
    """A result is `untaken ^ table[key]`."""

    untaken: Shifts
    key: Shifts
    table: tuple[int, ...]


def tabulate_bits(function: Function, options: Options) -> Function:
    """Rewrite the sequential loops that carry an integer, where each branch waits for the last. Follows `vectorize`."""
    plans: dict[Op, _Plan] = {}
    _find(function.body, plans)
    return dce(_Tabulator(plans).run(function), options) if plans else function


def _find(region: Region, plans: dict[Op, _Plan]) -> None:
    for op in region.ops:
        carries = op.kind.is_sequential and any(map(_is_integer, op.results))
        if carries and sum(isinstance(inner.kind, BitwiseAnd | Division) for inner in op.body.ops) >= _LEAST_TESTS:
            plans |= _Chains(op.body).plans
        for inner in op.regions if "lanes" not in op.attrs else ():
            _find(inner, plans)


def _is_integer(value: Value) -> bool:
    return isinstance(value.type, ScalarType) and value.type.kind in "biu"


def _are_alike_integers(values: Sequence[Value]) -> bool:
    """An int64 and a uint64 are compared by their values, and not by their bits."""
    return _is_integer(values[0]) and values[0].type is values[-1].type


def _width(type: ScalarType) -> int:
    return 1 if type.kind == "b" else 8 * type.dtype.itemsize


def _extended(bits: Sequence[Bit], type: ScalarType) -> Form:
    own = list(bits[: _width(type)])
    return own + [own[-1] if type.kind == "i" else 0] * (_WIDTH - len(own))


def _xor(x: Form, y: Form) -> Form:
    return list(map(operator.xor, x, y))


def _is_constant(form: Form) -> bool:
    return max(form) <= 1


def _packed(bits: Iterable[int]) -> int:
    return sum(bit << k for k, bit in enumerate(bits))


def _signed(number: int) -> int:
    return number - (number >> _WIDTH - 1 << _WIDTH)


class _Chains:
    """Abstract interpretation of a loop's body. A value that is not linear in others is an atom, with new symbols."""

    def __init__(self, body: Region) -> None:
        self.forms: dict[Value, Form] = {}
        self.symbols = (1 << k for k in itertools.count(1))
        self.atoms: dict[Value, list[Bit]] = {}
        self.tests: dict[Bit, Bit] = {}  # the symbol of each bit that is tested, in order, with that bit
        self.plans: dict[Op, _Plan] = {}
        for op in body.ops:
            if len(op.results) == 1 and _is_integer(op.result) and (form := self.linear(op)):
                count, own = len(self.tests_in(form)), form[: _width(op.result.scalar)]
                ends = count == _MOST_TESTS or (count >= _LEAST_TESTS and op.result in body.yields)
                if ends and len({bit for bit in form if bit > 1}) > 1 and (plan := self.plan(own)):
                    self.plans[op] = plan  # and its result is an atom for what follows
                elif count <= _MOST_TESTS:
                    self.forms[op.result] = form

    def form(self, value: Value) -> Form:
        if isinstance(value, Const):
            return [int(value.value) >> k & 1 for k in range(_WIDTH)]
        if value not in self.forms and isinstance(value, Index) and len(value.terms()) == 1:
            ((monomial, factor),) = value.terms().items()
            if len(monomial) == 1 and (
                form := self.apply("multiply", I64, *map(self.form, [*monomial, const(factor)]))
            ):
                self.forms[value] = form[:_WIDTH]
        if value not in self.forms:
            low, high = interval(value)
            used = _width(value.scalar) if low < 0 else min(high.bit_length(), _width(value.scalar))
            self.atoms[value] = list(itertools.islice(self.symbols, used))
            self.forms[value] = _extended(self.atoms[value] + [0] * _WIDTH, value.scalar)
        return self.forms[value]

    def linear(self, op: Op) -> Form | None:
        if op.kind is ops.IF:
            bits = self.branch(op)
        elif isinstance(op.kind, Pure) and _are_alike_integers(op.operands[op.kind is ops.SELECT :]):
            bits = self.apply(op.kind.name, op.result.scalar, *map(self.form, op.operands))
        else:
            return None
        return _extended(bits, op.result.scalar) if bits else None

    def branch(self, op: Op) -> Form | None:
        """The form of an `if`'s result. None if an arm defines an atom, which would be out of scope after the `if`."""
        for inner in (inner for region in op.regions for inner in region.ops):
            if not isinstance(inner.kind, Pure) or not _is_integer(inner.result) or not (form := self.linear(inner)):
                return None
            self.forms[inner.result] = form
        inside = {inner.result for region in op.regions for inner in region.ops}
        yes, no = (self.form(region.yields[0]) for region in op.regions)
        if any(not inside.isdisjoint(atom.variables()) for atom in self.atoms):
            return None
        return self.apply("select", op.result.scalar, self.form(op.operands[0]), yes, no)

    def apply(self, name: str, type: ScalarType, *operands: Form) -> Form | None:
        match name, operands:
            case "bitwise_xor", [x, y]:
                return _xor(x, y)
            case "bitwise_or", [x, y] if all(min(pair) <= 1 for pair in zip(x, y, strict=True)):
                return [1 if 1 in (a, b) else a | b for a, b in zip(x, y, strict=True)]
            case "bitwise_and", [x, y] if all(min(pair) <= 1 for pair in zip(x, y, strict=True)):
                return list(map(operator.mul, x, y))
            case "invert", [x]:
                return [bit ^ 1 for bit in x]
            case "left_shift" | "right_shift", [x, y] if _is_constant(y) and (n := _packed(y)) < _width(type):
                return [0] * n + x if name == "left_shift" else x[n:] + [x[-1] * (type.kind == "i")] * n
            case "remainder" | "floor_divide", [x, y] if _is_constant(y) and sum(y) == 1 and not y[-1]:
                n = y.index(1)
                return x[:n] + [0] * _WIDTH if name == "remainder" else x[n:] + [x[-1] * (type.kind == "i")] * n
            case "greater", [x, zero] if not x[-1] and not any(zero):
                return self.apply("not_equal", type, x, zero)
            case "cast", [x] if type.kind != "b":
                return x
            case "cast" | "not_equal" | "equal" | "logical_not", [x, *others]:
                differing = set(functools.reduce(_xor, others, x)) - {0}
                return [differing.pop() ^ (name in ("equal", "logical_not"))] if len(differing) == 1 else None
            case "select", [[condition, *_], yes, no] if _is_constant(_xor(yes, no)):
                return _xor(no, self.scaled(condition, _xor(yes, no)))
            case "negative", [[bit, *rest]] if not any(rest):
                return self.scaled(bit, [1] * _WIDTH)
            case "multiply", [x, factor] if _is_constant(factor) and sum(factor) == 1:
                return [0] * factor.index(1) + x
            case "multiply", [[bit, *rest], factor] | [factor, [bit, *rest]] if not any(rest) and _is_constant(factor):
                return self.scaled(bit, factor)
        return None

    def scaled(self, bit: Bit, constant: Form) -> Form:
        symbol = next(self.symbols)
        self.tests[symbol] = bit
        return [symbol * one for one in constant]

    def tests_in(self, form: Form) -> list[Bit]:
        """The symbols of the tests that a value depends on, in their order."""
        needed = functools.reduce(operator.or_, form)
        for symbol in reversed(self.tests):
            needed |= self.tests[symbol] if needed & symbol else 0
        return [symbol for symbol in self.tests if needed & symbol]

    def plan(self, form: Form) -> _Plan | None:
        tests, untaken = self.tests_in(form), self.shifts(form)
        order = min(tests, tests[::-1], key=lambda order: len(self.shifts([self.tests[x] for x in order])))
        key = self.shifts([self.tests[symbol] for symbol in order])
        if len(untaken) + len(key) > len(tests):
            return None

        def entry(number: int) -> int:
            ones = 1
            for symbol in tests:
                ones |= symbol * ((number >> order.index(symbol) ^ (self.tests[symbol] & ones).bit_count()) & 1)
            return _signed(_packed((bit & ones).bit_count() & 1 for bit in form))

        return _Plan(untaken, key, tuple(map(entry, range(1 << len(tests)))))

    def shifts(self, bits: Sequence[Bit]) -> Shifts:
        """The atoms' contribution to these bits, as an `^` of masked shifts."""
        found: Shifts = defaultdict(int)
        needed = functools.reduce(operator.or_, bits)
        for atom, symbols in self.atoms.items():
            for source, symbol in enumerate(symbols):
                is_sign = self.forms[atom][-1] == symbol and (atom.scalar.kind == "i" or source == _WIDTH - 1)
                for target in (k for k, bit in enumerate(bits) if needed & symbol and bit & symbol):
                    # A shift that goes further brings in copies of the sign, and may be there already.
                    further = (n for x, n in found if is_sign and x == atom and n + target >= source)
                    found[atom, next(further, source - target)] |= 1 << target
        return found


class _Tabulator(Replacer[_Plan]):
    def replace(self, op: Op, plan: _Plan) -> Sequence[Value]:
        entry = self.b.pure(ops.LOOKUP, self.combined(plan.key), table=plan.table)
        return [self.b.cast(self.b.apply("bitwise_xor", self.combined(plan.untaken), entry), op.result.scalar)]

    def combined(self, shifts: Shifts) -> Value:
        b, total = self.b, ZERO
        for (atom, distance), mask in shifts.items():
            name = "right_shift" if distance >= 0 else "left_shift"
            shifted = b.apply(name, b.cast(self.value(atom), I64), abs(distance))
            total = b.apply("bitwise_xor", total, b.apply("bitwise_and", shifted, const(_signed(mask))))
        return total
