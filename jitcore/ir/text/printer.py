"""The text form of the IR, which `parser` reads back. docs/internals/architecture.md has the grammar by example."""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Callable, Iterable
from typing import Any

from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.location import Location, Origin
from jitcore.ir.types import BOOL, I64, ArrayType, Type
from jitcore.ir.values import Const, Index, Value, Var, dense

Describe = Callable[[Var, Callable[[Var], str]], str | None]  # takes a variable, and what gives the name of any


def format_function(function: Function, *, locations: bool = True) -> str:
    """Variables are numbered as they appear, so equal programs print alike."""
    return _Printer(locations).function(function)


def format_with_comments(function: Function, describe: Describe, *, locations: bool = True) -> str:
    """The text form, with `describe(variable)` as a comment above each definition. The parser skips comments."""
    printer = _Printer(locations)
    lines = printer.function(function).splitlines(keepends=True)
    defined = {1: function.body.args} | {start: op.definitions() for op, start in printer.starts.items()}
    for start, variables in defined.items():
        line = lines[start - 1]
        indent = line[: len(line) - len(line.lstrip())]
        comments = (f"{indent}// {printer.name(x)}: {text}\n" for x in variables if (text := describe(x, printer.name)))
        lines[start - 1] = "".join(comments) + line
    return "".join(lines)


def op_lines(function: Function) -> dict[Op, int]:
    """The line, counted from 1, on which each op starts in the function's text."""
    printer = _Printer(locations=False)
    printer.function(function)
    return printer.starts


_literal = json.JSONEncoder().encode  # the user's names and paths stay inside a string


def _real(value: float) -> str:
    return "-nan" if math.isnan(value) and math.copysign(1, value) < 0 else repr(value)


@functools.lru_cache(maxsize=4096)  # many ops share one, from pass to pass
def _location(location: Location) -> str:
    return f" loc({', '.join(map(_origin, location))})"


def _origin(origin: Origin) -> str:
    text = f"{_literal(origin.op)} {_literal(origin.file)}:{origin.line}"
    if origin.span:
        text += ":{}:{}:{}".format(*origin.span)
    if origin.function:
        text += f" in {_literal(origin.function)}"
    return text + (f" from {_origin(origin.caller)}" if origin.caller else "")


class _Printer:
    def __init__(self, locations: bool) -> None:
        self.locations = locations
        self.names: dict[Var, str] = {}
        self.lines: list[str] = []
        self.starts: dict[Op, int] = {}

    def function(self, function: Function) -> str:
        params = self.definitions(function.body.args)
        self.lines.append(f"func {_literal(function.name)}({params}){self.attributes(function.attrs)} {{")
        self.region(function.body, "  ")
        return "\n".join([*self.lines, "}\n"])

    def name(self, variable: Var) -> str:
        return self.names.get(variable) or self.names.setdefault(variable, f"%{len(self.names)}")

    def value(self, value: Value) -> str:
        if isinstance(value, Var):
            return self.name(value)
        if isinstance(value, Index):
            return value.format(self.name)
        assert isinstance(value, Const)
        if value.type is I64 or value.type is BOOL:
            return str(value.value).lower()
        parts = [value.value.real, value.value.imag] if value.scalar.kind == "c" else [value.value]
        return f"{value.type}({', '.join(map(_real, parts))})"

    def values(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.value, values))

    def type(self, type: Type) -> str:
        if not isinstance(type, ArrayType):
            return str(type)
        text = f"{type.element}[{self.values(type.shape)}]"
        if type.order != tuple(range(type.rank)):
            text += f" order{list(type.order)}"
        if type.strides != dense(type.element, type.shape, type.order).strides:
            text += f" strides[{self.values(type.strides)}]"
        return text

    def definitions(self, variables: list[Var]) -> str:
        for variable in variables:  # before any type, which may name a later one
            self.name(variable)
        return ", ".join(map(self.definition, variables))

    def definition(self, variable: Var) -> str:
        text = f"{self.names[variable]}: {self.type(variable.type)}"
        return f"{text} in {list(variable.declared)}" if variable.declared else text

    @staticmethod
    def attributes(attrs: dict[str, Any]) -> str:
        return " <" + ", ".join(f"{key}={_literal(value)}" for key, value in attrs.items()) + ">" if attrs else ""

    def region(self, region: Region, indent: str) -> None:
        for op in region.ops:
            self.op(op, indent)
        if region.yields:
            self.lines.append(f"{indent}yield {self.values(region.yields)}")

    def op(self, op: Op, indent: str) -> None:
        self.starts[op] = len(self.lines) + 1
        line = indent + (f"{self.definitions(op.results)} = " if op.results else "")
        line += f"{op.kind.name} {self.values(op.operands)}".rstrip() + self.attributes(op.attrs)
        if self.locations:
            line += _location(op.loc)
        for region in op.regions:
            self.lines.append(line + (f" |{self.definitions(region.args)}| {{" if region.args else " {"))
            self.region(region, indent + "  ")
            line = indent + "}"
        self.lines.append(line)
