"""Writes LLVM IR as text, with Python operators for arithmetic and `with` blocks for control flow.

llvmlite.ir builds an object graph only to print it. Compile time is a feature here, and a line of text
for each instruction is all that LLVM needs. Lines that would only be folded away again are not written.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from jitcore.toolchain.types import BOOL, I8, I32, I64, PTR, VOID, Type

_SYMBOL = re.compile(r"@([\w.$]+)")
_IDENTITIES = {"add": "0", "sub": "0", "mul": "1"}  # as the right operand, for scalar integers


class Val:
    """An LLVM value. Python numbers beside it take its type. `//` and `%` truncate, as in C."""

    __slots__ = ("fn", "text", "type")

    def __init__(self, fn: Function, type: Type, text: str) -> None:
        self.fn, self.type, self.text = fn, type, text

    def __str__(self) -> str:
        return f"{self.type.text} {self.text}"

    def __bool__(self) -> bool:
        raise TypeError("an LLVM value has no truth value while code is generated: use `fn.when` or `select`")

    def coerce(self, other: Operand) -> Val:
        return other if isinstance(other, Val) else self.fn.const(self.type, other)

    def _binary(self, other: Operand, signed: str, unsigned: str = "", real: str = "") -> Val:
        kind = self.type.kind
        name = real + self.fn.float_flags if kind == "f" else signed if kind == "i" else unsigned or signed
        right = self.coerce(other).text
        if right == _IDENTITIES.get(name):
            return self
        return self.fn.pure(self.type, f"{name} {self.type.text} {self.text}, {right}")

    def _compare(self, other: Operand, signed: str, unsigned: str, real: str) -> Val:
        kind = self.type.kind
        name = f"fcmp {real}" if kind == "f" else f"icmp {signed if kind == 'i' else unsigned}"
        return self.fn.pure(self.type.like(BOOL), f"{name} {self.type.text} {self.text}, {self.coerce(other).text}")

    def __add__(self, other: Operand) -> Val:
        return self._binary(other, "add", real="fadd")

    def __sub__(self, other: Operand) -> Val:
        return self._binary(other, "sub", real="fsub")

    def __mul__(self, other: Operand) -> Val:
        return self._binary(other, "mul", real="fmul")

    def __truediv__(self, other: Operand) -> Val:
        return self._binary(other, "", real="fdiv")

    def __floordiv__(self, other: Operand) -> Val:
        return self._binary(other, "sdiv", "udiv")

    def __mod__(self, other: Operand) -> Val:
        return self._binary(other, "srem", "urem")

    def __and__(self, other: Operand) -> Val:
        return self._binary(other, "and")

    def __or__(self, other: Operand) -> Val:
        return self._binary(other, "or")

    def __xor__(self, other: Operand) -> Val:
        return self._binary(other, "xor")

    def __lshift__(self, other: Operand) -> Val:
        return self._binary(other, "shl")

    def __rshift__(self, other: Operand) -> Val:
        return self._binary(other, "ashr", "lshr")

    def __radd__(self, other: float) -> Val:
        return self.coerce(other) + self

    def __rsub__(self, other: float) -> Val:
        return self.coerce(other) - self

    def __rmul__(self, other: float) -> Val:
        return self.coerce(other) * self

    def __rtruediv__(self, other: float) -> Val:
        return self.coerce(other) / self

    def __neg__(self) -> Val:
        return self.fn.pure(self.type, f"fneg {self}") if self.type.kind == "f" else 0 - self

    def __invert__(self) -> Val:
        return self ^ -1

    def __lt__(self, other: Operand) -> Val:
        return self._compare(other, "slt", "ult", "olt")

    def __le__(self, other: Operand) -> Val:
        return self._compare(other, "sle", "ule", "ole")

    def __gt__(self, other: Operand) -> Val:
        return self._compare(other, "sgt", "ugt", "ogt")

    def __ge__(self, other: Operand) -> Val:
        return self._compare(other, "sge", "uge", "oge")

    def eq(self, other: Operand) -> Val:
        return self._compare(other, "eq", "eq", "oeq")

    def ne(self, other: Operand) -> Val:
        """True beside NaN, as in Python."""
        return self._compare(other, "ne", "ne", "une")

    def select(self, yes: Operand, no: Operand) -> Val:
        model = yes if isinstance(yes, Val) else no
        assert isinstance(model, Val), "one side must give the type"
        return self.fn.pure(model.type, f"select {self}, {model.coerce(yes)}, {model.coerce(no)}")

    def to(self, element: Type) -> Val:
        """Convert each lane as C would. A float that is out of an integer's range gives poison."""
        source, target = self.type, self.type.like(element)
        if target.kind == "b" and source.kind != "b":
            return self.ne(0)
        if source.text == target.text:
            return Val(self.fn, target, self.text)
        if "p" in (source.kind, target.kind):
            name = "ptrtoint" if source.kind == "p" else "inttoptr"
        elif source.kind == target.kind == "f":
            name = "fpext" if target.bits > source.bits else "fptrunc"
        elif source.kind == "f":
            name = "fptosi" if target.kind == "i" else "fptoui"
        elif target.kind == "f":
            name = "sitofp" if source.kind == "i" else "uitofp"
        else:
            name = "trunc" if target.bits < source.bits else "sext" if source.kind == "i" else "zext"
        return self.fn.pure(target, f"{name} {self} to {target.text}")

    def bitcast(self, element: Type) -> Val:
        """The bits of each lane, read as another type of the same size."""
        target = self.type.like(element)
        return self.fn.pure(target, f"bitcast {self} to {target.text}")

    def intrinsic(self, name: str, *others: Operand) -> Val:
        """Call `llvm.<name>`, where all operands and the result have this value's type."""
        return self.fn.call(f"llvm.{name}.{self.type.suffix}", self.type, self, *map(self.coerce, others))

    def known_integer(self) -> int | None:
        """The value of every lane, if this is an integer constant."""
        literal = self.text.removeprefix(f"splat ({self.type.element.text} ").removesuffix(")")
        if self.type.kind not in "iu" or not literal.lstrip("-").isdigit():
            return None
        return int(literal) % (1 << self.type.bits) if self.type.kind == "u" else int(literal)

    # Vectors

    def splat(self, lanes: int) -> Val:
        if lanes == self.type.lanes:
            return self
        if self.type.lanes == 1 and not self.text.startswith("%"):
            return Val(self.fn, self.type.with_lanes(lanes), f"splat ({self})")
        first = self.fn.poison(self.type.with_lanes(lanes)).insert(0, self)
        return self.fn.pure(first.type, f"shufflevector {first}, {first.type} poison, <{lanes} x i32> zeroinitializer")

    def lane(self, index: Val | int) -> Val:
        if self.type.lanes == 1:
            return self
        return self.fn.pure(self.type.element, f"extractelement {self}, {self.fn.value(I32, index)}")

    def insert(self, index: Val | int, element: Val) -> Val:
        if self.type.lanes == 1:
            return element
        return self.fn.pure(self.type, f"insertelement {self}, {element}, {self.fn.value(I32, index)}")

    def shuffle(self, indices: Sequence[int], other: Val | None = None) -> Val:
        """Pick lanes of this vector and then `other`, which are numbered on from this one's."""
        if len(indices) == 1 and other is None:
            return self.lane(indices[0])
        second = self.fn.poison(self.type) if other is None else other
        mask = f"<{len(indices)} x i32> <{', '.join(f'i32 {i}' for i in indices)}>"
        return self.fn.pure(self.type.with_lanes(len(indices)), f"shufflevector {self}, {second}, {mask}")

    def any(self) -> Val:
        """Whether some lane of a mask is set."""
        return self if self.type.lanes == 1 else self.fn.call(f"llvm.vector.reduce.or.{self.type.suffix}", BOOL, self)

    # Pointers

    def at(self, index: Val | int, element: Type = I8) -> Val:
        """This pointer moved on by `index` elements: bytes by default."""
        if (offset := self.fn.value(I64, index)).text == "0":
            return self
        return self.fn.pure(offset.type.like(PTR), f"getelementptr {element.text}, {self}, {offset}")

    def load(self, type: Type) -> Val:
        return self.fn.emit(type, f"load {type.text}, {self}, align {max(type.bits // 8, 1)}")

    def store(self, value: Val) -> None:
        self.fn.do(f"store {value}, {self}, align {max(value.type.bits // 8, 1)}")


Operand = Val | float


class Variable:
    """A mutable local. LLVM's SROA pass turns it into SSA values."""

    def __init__(self, fn: Function, type: Type) -> None:
        self.fn, self.type = fn, type
        self._address = fn.stack(type.text)

    def get(self) -> Val:
        return self.fn.emit(self.type, f"load {self.type.text}, {self._address}")

    def set(self, value: Operand) -> None:
        self.fn.do(f"store {self.fn.value(self.type, value)}, {self._address}")


class Function:
    """One function under construction. Code goes to the end of its last block."""

    def __init__(self, module: Module, name: str, result: Type, params: Sequence[Type], linkage: str, attributes: str):
        self.module, self.name, self.result = module, name, result
        self.args = [Val(self, type, f"%a{i}") for i, type in enumerate(params)]
        self.float_flags = ""  # such as " reassoc contract": put on float arithmetic from here on
        self.is_exported = not linkage
        self.is_cold = False  # it takes so little of the run that optimising it would only delay the first call
        self._header = f"define {linkage} {result.text} @{name}({', '.join(map(str, self.args))}) {attributes} {{"
        self._slots: list[str] = []
        self._lines: list[str] = []
        self._computed: dict[str, str] = {}  # the names of the last block's pure instructions
        self._names = 0
        self._open = True

    def __str__(self) -> str:
        ending = ["unreachable"] if self._open else []
        return "\n  ".join([self._header, *self._slots, *self._lines, *ending]) + "\n}\n"

    def do(self, instruction: str) -> None:
        if not self._open:
            self.begin(self.label())
        self._lines.append(instruction)

    def emit(self, type: Type, instruction: str) -> Val:
        self._names += 1
        name = f"%v{self._names}"
        self.do(f"{name} = {instruction}")
        return Val(self, type, name)

    def pure(self, type: Type, instruction: str) -> Val:
        """An instruction that depends on its operands alone, unless this block has it already."""
        if (name := self._computed.get(instruction)) is not None:
            return Val(self, type, name)
        value = self.emit(type, instruction)
        self._computed[instruction] = value.text
        return value

    def const(self, type: Type, value: float) -> Val:
        return Val(self, type, type.literal(value))

    def value(self, type: Type, value: Operand) -> Val:
        return value if isinstance(value, Val) else self.const(type, value)

    def poison(self, type: Type) -> Val:
        return Val(self, type, "poison")

    def symbol(self, name: str) -> Val:
        """The address of a global or a function."""
        return Val(self, PTR, f"@{name}")

    def stack(self, type_text: str, align: int = 0) -> Val:
        """A slot in this function's frame."""
        self._names += 1
        self._slots.append(f"%v{self._names} = alloca {type_text}" + (f", align {align}" if align else ""))
        return Val(self, PTR, f"%v{self._names}")

    def variable(self, initial: Val) -> Variable:
        variable = Variable(self, initial.type)
        variable.set(initial)
        return variable

    def call(self, callee: str | Val, result: Type, *args: Val, attributes: str = "") -> Val:
        """Call a pointer, or a function by name. A name that the module does not define is declared."""
        if isinstance(callee, str):
            self.module.declare(callee, result, [arg.type for arg in args])
            callee = self.symbol(callee)
        instruction = f"call {result.text} {callee.text}({', '.join(map(str, args))}) {attributes}"
        if result is VOID:
            self.do(instruction)
            return self.poison(VOID)
        return self.emit(result, instruction)

    # Control flow

    def label(self) -> str:
        self._names += 1
        return f"b{self._names}"

    def begin(self, label: str) -> None:
        """Start a block. An unfinished block before it falls through."""
        self.jump(label)
        self._lines.append(f"{label}:")
        self._open = True

    def terminate(self, instruction: str) -> None:
        if self._open:
            self._lines.append(instruction)
        self._open = False
        self._computed.clear()

    def jump(self, label: str) -> None:
        self.terminate(f"br label %{label}")

    def branch(self, condition: Val, yes: str, no: str, *, rarely: bool = False) -> None:
        weights = ', !prof !{!"branch_weights", i32 1, i32 2000}' if rarely else ""
        self.terminate(f"br {condition}, label %{yes}, label %{no}{weights}")

    def ret(self, value: Operand | None = None) -> None:
        self.terminate("ret void" if value is None else f"ret {self.value(self.result, value)}")

    @contextmanager
    def when(self, condition: Val, *, rarely: bool = False) -> Iterator[None]:
        body, end = self.label(), self.label()
        self.branch(condition, body, end, rarely=rarely)
        self.begin(body)
        yield
        self.begin(end)

    def either(self, condition: Val, yes: Callable[[], object], no: Callable[[], object]) -> None:
        first, second, end = self.label(), self.label(), self.label()
        self.branch(condition, first, second)
        self.begin(first)
        yes()
        self.jump(end)
        self.begin(second)
        no()
        self.begin(end)

    @contextmanager
    def loop(self) -> Iterator[Callable[[Val], None]]:
        """Repeat the block. It gets a function that leaves the loop unless its argument holds."""
        head, end = self.label(), self.label()

        def continue_if(condition: Val) -> None:
            rest = self.label()
            self.branch(condition, rest, end)
            self.begin(rest)

        self.begin(head)
        yield continue_if
        self.jump(head)
        self.begin(end)

    @contextmanager
    def count(self, start: Val | int, stop: Val | int, step: int = 1) -> Iterator[Val]:
        """`for i in range(start, stop, step)`, in 64 bits, for a positive step."""
        counter = self.variable(self.value(I64, start))
        with self.loop() as continue_if:
            index = counter.get()
            continue_if(index < stop)
            yield index
            counter.set(self.emit(I64, f"add nsw {index}, {step}"))


class Part(NamedTuple):
    text: str
    is_cold: bool


class Module:
    """Functions and globals. Names are ours, never the user's text, so they need no quoting."""

    def __init__(self) -> None:
        self.functions: dict[str, Function] = {}
        self.globals: dict[str, str] = {}
        self._declared: dict[str, str] = {}
        self._finished: dict[str, str] = {}  # the names of those that may get twins, by their text without the number

    def __str__(self) -> str:
        declarations = [text for name, text in self._declared.items() if name not in self.functions]
        return "\n".join([*self.globals.values(), *declarations, "", *map(str, self.functions.values())])

    def define(
        self, name: str, result: Type, params: Sequence[Type], *, export: bool = False, attributes: str = ""
    ) -> Function:
        linkage = "" if export else "internal"
        self.functions[name] = Function(self, name, result, params, linkage, f"nounwind {attributes}")
        return self.functions[name]

    def merge_with_twin(self, fn: Function) -> str:
        """Drop a finished function if an earlier one is the same but for its `.number`. Gives the name to call."""
        name = self._finished.setdefault(str(fn).replace(fn.name, fn.name.rpartition(".")[0], 1), fn.name)
        if name != fn.name:
            del self.functions[fn.name]
        return name

    def split(self, most: int, least: int) -> list[Part]:
        """Modules that link to give this one: one for each cold function, and at most so many for the others.

        Those average at least `least` characters. Each exported function is in one module. Internal functions and
        constants are in each that uses them.
        """
        texts = self.globals | {name: str(fn) for name, fn in self.functions.items()}
        uses = {name: _SYMBOL.findall(text) for name, text in texts.items()}
        exported = {name: fn for name, fn in self.functions.items() if fn.is_exported}
        cold, hot = ([name for name, fn in exported.items() if fn.is_cold is wanted] for wanted in (True, False))
        # A function that is inlined costs its size at each call.
        sizes = {x: sum(len(texts.get(y, "")) for y in uses[x] if y == x or y not in exported) for x in hot}
        groups: list[list[str]] = [[] for _ in range(min(most, len(hot), max(1, sum(sizes.values()) // least)))]
        for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
            min(groups, key=lambda group: sum(map(sizes.__getitem__, group))).append(name)
        declared = self._declared | {
            name: _declaration(name, fn.result, [arg.type for arg in fn.args]) for name, fn in exported.items()
        }

        def module(group: list[str]) -> str:
            parts, pending = {name: texts[name] for name in group}, list(group)
            while pending:
                for name in uses[pending.pop()]:
                    if name not in parts:
                        is_copied = name in texts and name not in exported
                        parts[name] = texts[name] if is_copied else declared[name]
                        pending += [name] * is_copied
            return "\n".join(parts.values())

        return [Part(module(group), False) for group in groups] + [Part(module([name]), True) for name in cold]

    def declare(self, name: str, result: Type, params: Sequence[Type]) -> None:
        if name not in self._declared:
            self._declared[name] = _declaration(name, result, params)

    def declared(self) -> list[str]:
        """The functions that are called by name."""
        return list(self._declared)

    def table(self, name: str, type: Type, values: Sequence[float]) -> None:
        """Define a constant array, unless the module has it already."""
        if name not in self.globals:
            items = ", ".join(f"{type.text} {type.literal(value)}" for value in values)
            self.globals[name] = f"@{name} = internal constant [{len(values)} x {type.text}] [{items}], align 64"

    def external(self, name: str) -> None:
        """Declare a symbol whose address the linker supplies."""
        self.globals[name] = f"@{name} = external global i8"


def _declaration(name: str, result: Type, params: Sequence[Type]) -> str:
    return f"declare {result.text} @{name}({', '.join(type.text for type in params)})"
