"""Reads the text form of the IR."""

from __future__ import annotations

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

from jitcore.ir.graph import Function, Op, Region
from jitcore.ir.location import Location, Origin
from jitcore.ir.ops import KINDS
from jitcore.ir.types import I64, OBJECT, SCALAR_TYPES, ArrayType, ScalarType, Type
from jitcore.ir.values import FALSE, TRUE, Const, Monomial, Value, Var, age, const, dense, polynomial

T = TypeVar("T")

MAX_NESTING = 128  # of regions, lists in attributes and the calls in a location, together
MAX_RANK = 64  # as in NumPy
MAX_TERMS = 4096  # of an index expression, and of the strides that a shape implies
# A string that is not closed is still one token. Otherwise each of its quotes would start another scan of the line.
_TOKEN = re.compile(
    r'[ \t\r]*(?://[^\n]*)?("(?:[^"\\\n]|\\.)*"?|%\w+|\d+(?:\.\d*)?(?:e[-+]?\d+)?|\w+|\n|\S|\Z)', re.ASCII
)
_SCALARS = {type.name: type for type in SCALAR_TYPES.values()}


class ParseError(ValueError):
    """The text is not IR. The message gives the line."""


def parse_function(text: str, file: str = "<ir>") -> Function:
    """An op without `loc(...)` is located at its own line of `file`."""
    parser = _Parser(text, file)
    try:
        return parser.function()
    except ParseError:
        raise
    except (ValueError, OverflowError, RecursionError) as error:  # from reading a literal
        parser.fail(str(error))


class _Parser:
    def __init__(self, text: str, file: str) -> None:
        self.file = file
        self.tokens: list[str] = [*_TOKEN.findall(text), ""]
        self.position, self.token = 0, self.tokens[0]
        self.line = 1
        self.depth = 0
        self.variables: dict[str, Var] = {}

    # Tokens

    def fail(self, what: str) -> NoReturn:
        raise ParseError(f"{self.file}:{self.line}: {what}")

    def take(self) -> str:
        token = self.token
        if not token:
            self.fail("unexpected end of the text")
        self.position += 1
        self.token = self.tokens[self.position]
        self.line += token == "\n"
        return token

    def accept(self, token: str) -> bool:
        return self.token == token and bool(self.take())

    def expect(self, token: str) -> None:
        if not self.accept(token):
            self.fail(f"expected {token!r}, found {self.token!r}")

    def skip_lines(self) -> None:
        while self.accept("\n"):
            pass

    @contextmanager
    def nested(self) -> Iterator[None]:
        self.depth += 1
        if self.depth > MAX_NESTING:
            self.fail(f"the text nests more than {MAX_NESTING} deep")
        yield
        self.depth -= 1

    def several(self, item: Callable[[], T]) -> list[T]:
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def enclosed(self, opening: str, item: Callable[[], T], closing: str) -> list[T]:
        self.expect(opening)
        items = [] if self.token == closing else self.several(item)
        self.expect(closing)
        return items

    # Literals and values

    def signed(self) -> str:
        return "-" * self.accept("-") + self.take()

    def integer(self) -> int:
        return int(self.signed())

    def string(self) -> str:
        if not self.token.startswith('"'):
            self.fail(f"expected a string, found {self.token!r}")
        text = self.take()
        is_plain = len(text) > 1 and text[-1] == '"' and "\\" not in text and text.isprintable()
        return text[1:-1] if is_plain else str(json.loads(text))

    def literal(self) -> Any:
        if self.token != "[":
            return json.loads(self.signed())
        with self.nested():
            return tuple(self.enclosed("[", self.literal, "]"))

    def attributes(self) -> dict[str, Any]:
        def attribute() -> tuple[str, Any]:
            key = self.take()
            self.expect("=")
            return key, self.literal()

        return dict(self.enclosed("<", attribute, ">")) if self.token == "<" else {}

    def variable(self) -> Var:
        if self.token not in self.variables:
            self.fail(f"{self.token!r} is not a defined value")
        return self.variables[self.take()]

    def value(self) -> Value:
        if self.token in ("true", "false"):
            return TRUE if self.take() == "true" else FALSE
        if self.token in _SCALARS:
            return self.constant(_SCALARS[self.take()])
        terms = Counter[Monomial]()
        sign = -1 if self.accept("-") else 1
        while True:
            monomial, coefficient = self.term()
            terms[monomial] += sign * coefficient
            if len(terms) > MAX_TERMS:
                self.fail(f"an index expression has more than {MAX_TERMS} terms")
            if self.token not in ("+", "-"):
                return polynomial(dict(terms))
            sign = 1 if self.take() == "+" else -1

    def constant(self, type: ScalarType) -> Value:
        parts = self.enclosed("(", self.signed, ")")
        if len(parts) != 1 + (type.kind == "c"):
            self.fail(f"malformed {type} constant")
        if type.kind == "c":
            return const(complex(*map(float, parts)), type)
        return const(float(parts[0]) if type.kind == "f" else int(parts[0]), type)

    def term(self) -> tuple[Monomial, int]:
        coefficient, variables = 1, []
        for _ in range(2 * MAX_RANK):
            if self.token.isdigit():
                coefficient *= int(self.take())
            else:
                variables.append(self.variable())
            if not self.accept("*"):
                return tuple(sorted(variables, key=age)), coefficient
        self.fail(f"a product has more than {2 * MAX_RANK} factors")

    def sizes(self) -> list[Value]:
        """Extents or strides. A variable's type may come later, so it is left to the verifier."""
        values = self.enclosed("[", self.value, "]")
        if len(values) > MAX_RANK:
            self.fail(f"an array has more than {MAX_RANK} axes")
        if any(isinstance(value, Const) and value.type is not I64 for value in values):
            self.fail("extents and strides must be integers")
        return values

    def type(self) -> Type:
        if self.accept("object"):
            return OBJECT
        if self.token not in _SCALARS:
            self.fail(f"{self.token!r} is not a type")
        element = _SCALARS[self.take()]
        if self.token != "[":
            return element
        shape = self.sizes()
        if math.prod(len(extent.terms()) for extent in shape) > MAX_TERMS:
            self.fail(f"the size of an array has more than {MAX_TERMS} terms")
        order = self.enclosed("[", self.integer, "]") if self.accept("order") else list(range(len(shape)))
        if sorted(order) != list(range(len(shape))):
            self.fail("the order must list each axis once")
        if not self.accept("strides"):
            return dense(element, shape, order)
        strides = self.sizes()
        if len(strides) != len(shape):
            self.fail("each axis needs one stride")
        return ArrayType(element, tuple(shape), tuple(strides), tuple(order))

    def definitions(self) -> list[Var]:
        """A type may name a variable that comes later in the same list, so all are made first."""
        position = self.position
        while self.tokens[position] not in ("=", "|", "{", "\n", ""):
            if self.tokens[position].startswith("%") and self.tokens[position + 1] == ":":
                self.variables[self.tokens[position]] = Var(OBJECT)
            position += 1
        return self.several(self.definition)

    def definition(self) -> Var:
        variable = self.variable()
        self.expect(":")
        variable.type = self.type()
        if self.accept("in"):
            low, high = self.enclosed("[", self.integer, "]")
            variable.declared = low, high
        return variable

    def origin(self) -> Origin:
        op, file = self.string(), self.string()
        numbers = []
        while self.accept(":"):
            numbers.append(self.integer())
        if len(numbers) not in (1, 4):
            self.fail("a location needs a line, and may add a column, a last line and an end column")
        span = (numbers[1], numbers[2], numbers[3]) if len(numbers) == 4 else None
        function = self.string() if self.accept("in") else ""
        if not self.accept("from"):
            return Origin(op, file, numbers[0], function, span)
        with self.nested():
            return Origin(op, file, numbers[0], function, span, self.origin())

    # Structure

    def function(self) -> Function:
        self.skip_lines()
        self.expect("func")
        name = self.string()
        self.expect("(")
        params = [] if self.token == ")" else self.definitions()
        self.expect(")")
        attrs = self.attributes()
        body = self.region(params)
        self.skip_lines()
        if self.token:
            self.fail(f"unexpected {self.token!r} after the function")
        return Function(name, body, attrs)

    def region(self, args: list[Var]) -> Region:
        region = Region(args)
        self.expect("{")
        self.skip_lines()
        while self.token not in ("yield", "}"):
            with self.nested():
                region.ops.append(self.op())
            self.skip_lines()
        if self.accept("yield"):
            region.yields = self.several(self.value)
            self.skip_lines()
        self.expect("}")
        return region

    def op(self) -> Op:
        results = self.definitions() if self.token.startswith("%") else []
        if results:
            self.expect("=")
        if self.token not in KINDS:
            self.fail(f"{self.token!r} is not an op")
        kind = KINDS[self.take()]
        operands = [] if self.token in ("<", "loc", "|", "{", "}", "\n") else self.several(self.value)
        attrs = self.attributes()
        loc: Location = (Origin(kind.name, self.file, self.line),)
        if self.accept("loc"):
            loc = tuple(self.enclosed("(", self.origin, ")"))
        op = Op(kind, operands, attrs, loc)
        op.results = results
        while self.token in ("|", "{"):
            args = []
            if self.accept("|"):
                args = self.definitions()
                self.expect("|")
            op.regions.append(self.region(args))
        for variable in op.definitions():
            variable.owner = op
        for result in results:  # named before the regions, but analyses need them younger than what is in there
            result.id = Var(OBJECT).id
        return op
