"""Emits LLVM IR for the ops that every target has: scalar arithmetic, memory access and control flow."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from jitcore.backends.llvm import elementwise
from jitcore.backends.llvm.elementwise import Complex
from jitcore.backends.llvm.values import (
    Buffer,
    Cell,
    Held,
    assemble,
    constant,
    each_part,
    lanes_of,
    load_number,
    part_types,
    store_number,
    stored_type,
    widen,
)
from jitcore.ir import combiners, ops
from jitcore.ir import types as ir
from jitcore.ir.analysis.ranges import interval
from jitcore.ir.graph import Op, Region, producer
from jitcore.ir.ops.elementwise import Division, Libm
from jitcore.ir.ops.memory import address
from jitcore.ir.values import Const, Index, Value, Var
from jitcore.toolchain.builder import Function, Val
from jitcore.toolchain.types import BOOL, I64, PTR, U64, from_dtype

_FAST_MATH = " reassoc contract arcp"  # NaN and infinity keep their meaning


def _sines_and_cosines(region: Region) -> dict[Op, tuple[Var, ...]]:
    """Pair the `sin` and `cos` of one angle. The earlier op gets both results, the sine first, and the later none."""
    names = {op: op.kind.name.removeprefix("scalar_") for op in region.ops}
    found = {(name, op.operands[0]): op for op, name in names.items() if name in ("sin", "cos")}
    pairs: dict[Op, tuple[Var, ...]] = {}
    for (name, angle), sine in found.items():
        if name == "sin" and angle.type in (ir.F32, ir.F64) and (cosine := found.get(("cos", angle))):
            earlier, later = sorted((sine, cosine), key=region.ops.index)
            pairs |= {earlier: (sine.result, cosine.result), later: ()}
    return pairs


def _divides_naturals(op: Op) -> bool:
    """Whether a non-negative int64 is divided by a positive variable, so that no sign needs a correction."""
    x, y = op.operands
    return x.type is ir.I64 and not isinstance(y, Const) and interval(x)[0] >= 0 and interval(y)[0] > 0


def _plus(x: Val, y: Val) -> Val:
    lanes = max(x.type.lanes, y.type.lanes)
    return x.splat(lanes) + y.splat(lanes)


def _times(x: Val, y: Val) -> Val:
    lanes = max(x.type.lanes, y.type.lanes)
    return x.splat(lanes) * y.splat(lanes)


class Emitter:
    """Fills one LLVM function. The op called `name` is emitted by the method `on_name`."""

    has_libm = False  # whether the target's code may call the C library
    lanes = 1  # of the loop around what is being emitted

    def __init__(self, fn: Function, *, fastmath: bool) -> None:
        self.fn, self.fastmath = fn, fastmath
        self.env: dict[Var, Held] = {}
        self.inline_math = True
        self._sums: dict[Any, Val] = {}  # the partial sums of index expressions that are in scope
        fn.float_flags = _FAST_MATH * fastmath

    # Values

    def get(self, value: Value) -> Any:
        if isinstance(value, Var):
            return self.env[value]
        if isinstance(value, Const):
            return constant(self.fn, value)
        assert isinstance(value, Index)
        # The oldest terms come first and are shared, so LLVM can move them out of inner loops.
        total, key = None, tuple[Any, ...]()
        for monomial, coefficient in value.sorted_terms():
            key = (key, monomial, coefficient)
            if key not in self._sums:
                factors: list[Any] = [*(self.env[v] for v in monomial), self.fn.const(I64, coefficient)]
                term = functools.reduce(_times, factors[:-1] if monomial and coefficient == 1 else factors)
                self._sums[key] = term if total is None else _plus(total, term)
            total = self._sums[key]
        return total

    def apply(self, name: str, *operands: Any) -> Any:
        """An element-wise op or "select". Operands with one lane are spread over the others' lanes."""
        lanes = max(map(lanes_of, operands))
        if name == "select":
            condition, *choices = operands
            return each_part(condition.select, *(widen(choice, lanes) for choice in choices))
        return elementwise.apply(name, [widen(x, lanes) for x in operands], inline=self.inline_math)

    def lanes_for(self, variable: Var) -> int:
        return 1

    def cells(self, variables: Iterable[Var], initial: Iterable[Value] = ()) -> list[Cell]:
        cells = [Cell(self.fn, variable.type, self.lanes_for(variable)) for variable in variables]
        for cell, value in zip(cells, initial, strict=False):
            cell.set(self.get(value))
        return cells

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Around code that does not dominate what follows it."""
        known = len(self._sums)
        yield
        while len(self._sums) > known:
            self._sums.popitem()

    def region(self, region: Region, args: Iterable[Held] = ()) -> list[Any]:
        self.env.update(zip(region.args, args, strict=True))
        pairs = {} if self.has_libm and self.lanes == 1 else _sines_and_cosines(region)
        with self.scope():
            for op in region.ops:
                if op in pairs:
                    if pairs[op]:
                        self.env.update(zip(pairs[op], elementwise.sin_and_cos(self.get(op.operands[0])), strict=True))
                    continue
                method = self.on_ufunc if isinstance(op.kind, ops.Ufunc) else getattr(self, f"on_{op.kind.name}")
                results = method(op)
                if op.results:
                    self.env.update(zip(op.results, results if isinstance(results, list) else [results], strict=True))
            return [self.get(value) for value in region.yields]

    def region_into(self, cells: Sequence[Cell], region: Region, args: Iterable[Held] = ()) -> list[Any]:
        """Run a region and put its first yields in the cells. Returns the rest."""
        yields = self.region(region, args)
        for cell, held in zip(cells, yields, strict=False):
            cell.set(held)
        return yields[len(cells) :]

    # Scalar ops

    def on_ufunc(self, op: Op) -> Any:
        if isinstance(op.kind, Libm):
            args = self.alike(op)
            return elementwise.apply_libm(op, args, linked=self.has_libm, lanes=self.lanes, inline=self.inline_math)
        exponent = op.operands[-1]
        if op.kind.name == "power" and isinstance(exponent, Const) and exponent.scalar.name in ("f32", "f64"):
            return elementwise.constant_power(self.get(op.operands[0]), exponent.value, inline=self.inline_math)
        if isinstance(op.kind, Division) and _divides_naturals(op):
            x, y = (value.to(U64) for value in self.alike(op))
            y = y.intrinsic("umax", 1)  # an idle lane, or an op that was moved out of its branch, must not trap
            return (x // y if op.kind.name == "floor_divide" else x % y).to(I64)
        return self.apply(op.kind.name, *map(self.get, op.operands))

    def on_select(self, op: Op) -> Any:
        return self.apply("select", *map(self.get, op.operands))

    def on_cast(self, op: Op) -> Any:
        return elementwise.cast(self.get(op.operands[0]), op.result.scalar.dtype)

    def on_bitcast(self, op: Op) -> Any:
        old, new = (x.scalar.dtype for x in (op.operands[0], op.result))
        piece, whole, part = (
            from_dtype(np.dtype(f"u{size}")) for size in (old.itemsize, old.itemsize * len(op.operands), new.itemsize)
        )
        shifted = (x.bitcast(piece).to(whole) << k * piece.bits for k, x in enumerate(self.alike(op)))
        bits = functools.reduce(operator.or_, shifted) >> op.attrs["part"] * part.bits
        return bits.to(part).bitcast(from_dtype(new))

    def alike(self, op: Op) -> list[Val]:
        operands = [self.get(x) for x in op.operands]
        return [widen(x, max(map(lanes_of, operands))) for x in operands]

    def on_complex(self, op: Op) -> Any:
        return Complex(*self.alike(op))

    def on_real(self, op: Op) -> Any:
        return self.get(op.operands[0]).real

    def on_imag(self, op: Op) -> Any:
        return self.get(op.operands[0]).imag

    def on_multiply_add(self, op: Op) -> Any:
        x, y, z = self.alike(op)
        return x.intrinsic("fmuladd", y, z)

    def on_likely(self, op: Op) -> Any:
        return self.get(op.operands[0])

    on_usually = on_likely

    def on_within(self, op: Op) -> Any:
        x, n = self.alike(op)
        return x.to(U64) < n.to(U64)

    def on_exact(self, op: Op) -> Any:
        x, y = self.alike(op)
        flag, name = x.type.like(BOOL), f"llvm.s{op.attrs['of']}.with.overflow.{x.type.suffix}"
        pair = f"{{{x.type}, {flag}}}"
        self.fn.module.globals[name] = f"declare {pair} @{name}({x.type}, {x.type})"
        both = self.fn.emit(x.type, f"call {pair} @{name}({x}, {y})")
        return ~self.fn.emit(flag, f"extractvalue {pair} {both.text}, 1")

    def on_undefined(self, op: Op) -> Any:
        return assemble(op.result.type, [self.fn.const(PTR, 0)] * len(part_types(op.result.type)))

    # Memory

    def element_pointer(self, array: Value, offset: Val) -> Val:
        part, *rest = part_types(array.array.element)
        pointer: Val = self.get(array).pointer.at(offset * 2 if rest else offset, stored_type(part))
        return pointer

    def on_load(self, op: Op) -> Any:
        array, *index = op.operands
        return load_number(self.element_pointer(array, self.get(address(array, index))), op.result.scalar)

    def on_store(self, op: Op) -> Any:
        value, array, *index = op.operands
        store_number(self.element_pointer(array, self.get(address(array, index))), self.get(value))

    def on_view(self, op: Op) -> Any:
        base = op.operands[0]
        return Buffer(self.get(base).owner, self.element_pointer(base, self.get(ops.VIEW.offset(op))))

    def on_reinterpret(self, op: Op) -> Any:
        return self.get(op.operands[0])

    # Control flow

    def on_kernel(self, op: Op) -> Any:
        return self.region(op.body)

    def on_if(self, op: Op) -> Any:
        cells, (yes, no) = self.cells(op.results), op.regions
        self.fn.either(
            self.get(op.operands[0]), lambda: self.region_into(cells, yes), lambda: self.region_into(cells, no)
        )
        return [cell.get() for cell in cells]

    def each_iteration(self, op: Op) -> None:
        """Called at the start of each iteration of every loop."""

    def each_step(self, op: Op, carried: Sequence[Cell]) -> None:
        """Called at the start of each iteration of a sequential loop."""
        self.each_iteration(op)

    def on_for(self, op: Op) -> Any:
        cells = self.cells(op.results, op.operands[2:])
        with self.fn.count(self.get(op.operands[0]), self.get(op.operands[1])) as i:
            self.each_step(op, cells)
            self.region_into(cells, op.body, [i, *(cell.get() for cell in cells)])
        return [cell.get() for cell in cells]

    def on_loop(self, op: Op) -> Any:
        """Where the exit test selects a value, each edge takes its own, so that what follows need not wait for it."""
        cells, (*yields, test) = self.cells(op.results, op.operands), op.body.yields
        selects = {cell: producer(value, ops.SELECT) for cell, value in zip(cells, yields, strict=True)}

        def take(operand: int) -> None:
            with self.scope():
                for cell, select in selects.items():
                    if select is not None and select.operands[0] is test:
                        cell.set(self.get(select.operands[operand]))

        with self.fn.loop() as continue_if:
            self.each_step(op, cells)
            (again,) = self.region_into(cells, op.body, [cell.get() for cell in cells])
            take(2)
            continue_if(again)
            take(1)
        return [cell.get() for cell in cells]

    def on_forall(self, op: Op) -> Any:
        return self.forall_between(op, self.get(op.operands[0]), self.get(op.operands[1]))

    def forall_between(self, op: Op, start: Val, stop: Val) -> list[Any]:
        cells = self.cells(op.results, ops.FORALL.identities(op))
        with self.fn.count(start, stop) as i:
            self.each_iteration(op)
            self.accumulate(op, cells, self.region(op.body, [i]))
        return [cell.get() for cell in cells]

    def accumulate(self, op: Op, cells: Sequence[Cell], items: Sequence[Any]) -> None:
        names, totals = op.attrs.get("combine", ()), [cell.get() for cell in cells]
        for cell, total in zip(cells, combiners.combine(names, self.apply, totals, items, in_order=True), strict=True):
            cell.set(total)
