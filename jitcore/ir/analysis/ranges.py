"""Proves inequalities between index expressions, from how their variables are defined and from passed tests."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jitcore.ir.types import BOOL, I64
from jitcore.ir.values import INT64, Const, Interval, Value, Var, age, const, multiply_add

# Each alternative bounds a variable on its own. An alternative is a set of cases, of which one applies.
Bounds = list[Sequence[Value]]

_STEPS = 24  # what cannot be proved quickly becomes a run-time test


def interval(value: Value) -> Interval:
    """Numbers that an integer value lies between, wherever it is used."""
    if type(value) is Var:
        if value.interval is None:
            value.interval = _variable_interval(value)
        return value.interval
    if type(value) is Const:
        return value.value, value.value
    low = high = 0
    for monomial, coefficient in value.terms().items():
        a = b = coefficient
        for variable in monomial:
            c, d = variable.interval or interval(variable)
            if a == b:
                a, b = (a * c, a * d) if a >= 0 else (a * d, a * c)
            else:
                corners = (a * c, a * d, b * c, b * d)
                a, b = min(corners), max(corners)
        low, high = low + a, high + b
    return low, high


def _variable_interval(variable: Var) -> Interval:
    type = variable.scalar
    low, high = variable.declared or (INT64 if type is I64 else (0, 1) if type is BOOL else type_interval(type.dtype))
    if variable.owner is not None and type is I64:
        for cases in variable.owner.kind.bounds(variable.owner, variable, upper=False):
            low = max(low, min(interval(case)[0] for case in cases))
        for cases in variable.owner.kind.bounds(variable.owner, variable, upper=True):
            high = min(high, max(interval(case)[1] for case in cases))
    return low, max(low, high)  # the variable of a loop that never runs has no values at all


def type_interval(dtype: np.dtype[np.generic]) -> Interval:
    bits = 8 * dtype.itemsize
    return (0, 2**bits - 1) if dtype.kind == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def fits_int64(value: Value) -> bool:
    low, high = interval(value)
    return INT64[0] <= low and high <= INT64[1]


class Facts:
    """What is known at one point of a program. `mark` and `restore` follow the nesting of regions."""

    def __init__(self) -> None:
        self._bounds: dict[tuple[Var, bool], Bounds] = {}
        self._log: list[tuple[Var, bool]] = []
        self._steps = 0

    def mark(self) -> int:
        return len(self._log)

    def restore(self, mark: int) -> None:
        while len(self._log) > mark:
            self._bounds[self._log.pop()].pop()

    def assume_nonnegative(self, value: Value) -> None:
        """Record the fact as a bound on its youngest variable, which is the one that proofs remove first."""
        if isinstance(value, Const):
            return
        variable = max(value.variables(), key=age)
        if (parts := value.split(variable)) and isinstance(parts[0], Const) and abs(parts[0].value) == 1:
            upper = parts[0].value < 0
            self._bounds.setdefault((variable, upper), []).append([parts[1] if upper else -parts[1]])
            self._log.append((variable, upper))

    def nonnegative(self, value: Value) -> bool:
        self._steps = _STEPS
        return self._prove(value)

    def at_most(self, small: Value, large: Value) -> bool:
        return self.nonnegative(large - small)

    def _prove(self, value: Value) -> bool:
        low, high = interval(value)
        self._steps -= 1
        if low >= 0 or high < 0 or self._steps < 0:
            return low >= 0
        variable = max(value.variables(), key=age)
        if (parts := value.split(variable)) is None:
            return False
        slope, rest = parts
        least, most = interval(slope)
        if least < 0 < most:
            return False
        upper = least < 0
        alternatives = self._bounds.get((variable, upper), [])[-3:]
        if variable.owner is not None:
            alternatives = variable.owner.kind.bounds(variable.owner, variable, upper=upper) + alternatives
        for cases in alternatives:
            for case in cases:
                if not self._prove(multiply_add(slope, case, rest)):
                    break
            else:
                return True
        extreme = interval(variable)[upper]
        return abs(extreme) < 2**62 and self._prove(multiply_add(slope, const(extreme), rest))
