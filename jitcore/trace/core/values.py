"""Traced values: what the user's variables hold while a function is traced.

Whatever is known while tracing stands for itself: an int, a string, a dtype, a tuple of such values. All else is
`Symbolic`. Run-time numbers and arrays overload Python's operators, so the rest of NumPy can be written for them as
it would be for real arrays.
"""

from __future__ import annotations

import enum
import types
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeGuard, TypeVar, cast, overload

import numpy as np

from jitcore.ir.types import BOOL, C128, F64, I64, SCALAR_TYPES, ArrayType, DType, ScalarType, scalar_type
from jitcore.ir.values import FALSE, TRUE, Const, Value, const, product
from jitcore.trace.core import abstract
from jitcore.trace.core.signals import Unsupported

if TYPE_CHECKING:
    from typing_extensions import TypeIs

    from jitcore.trace.boundary.places import Reached
    from jitcore.trace.control.join_types import JoinType

PYTHON_NUMBERS: dict[type, ScalarType] = {bool: BOOL, int: I64, float: F64, complex: C128}
NUMBER_TYPES: dict[type, ScalarType] = PYTHON_NUMBERS | {
    np.dtype(code).type: scalar_type(code) for code in "?bBhHiIlLqQefdFD"
}


Peer = TypeVar("Peer", bound="Operand")  # what a class's operators take and give


def _binary(name: str, *, swap: bool = False) -> Callable[[Runtime[Peer], Peer], Peer]:
    def method(x: Runtime[Peer], y: Peer) -> Peer:
        return cast(Peer, abstract.binary(name, y, x) if swap else abstract.binary(name, x, y))

    return method


def _unary(name: str) -> Callable[[Runtime[Peer]], Peer]:
    def method(x: Runtime[Peer]) -> Peer:
        return cast(Peer, abstract.unary(name, x))

    return method


class Symbolic:
    """The base of the tracer's own values. Any other object, unless it holds one of these, stands for itself."""

    __slots__ = ()


class Runtime(Symbolic, Generic[Peer]):
    """Python's operators, as the tracer would apply them to the user's code. Use `is` to compare identities."""

    __slots__ = ()
    __array_ufunc__ = None  # makes NumPy's scalars defer to the reflected operators

    __add__, __radd__ = _binary("add"), _binary("add", swap=True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", swap=True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", swap=True)
    __truediv__, __rtruediv__ = _binary("truediv"), _binary("truediv", swap=True)
    __floordiv__, __rfloordiv__ = _binary("floordiv"), _binary("floordiv", swap=True)
    __mod__, __rmod__ = _binary("mod"), _binary("mod", swap=True)
    __and__, __rand__ = _binary("and"), _binary("and", swap=True)
    __or__, __ror__ = _binary("or"), _binary("or", swap=True)
    __xor__, __matmul__ = _binary("xor"), _binary("matmul")
    __lshift__, __rshift__ = _binary("lshift"), _binary("rshift")
    __lt__, __le__ = _binary("lt"), _binary("le")
    __gt__, __ge__ = _binary("gt"), _binary("ge")
    __eq__, __ne__ = _binary("eq"), _binary("ne")  # type: ignore[assignment]
    __neg__, __invert__, __abs__ = _unary("neg"), _unary("invert"), _unary("abs")
    __iter__ = None
    __hash__ = object.__hash__

    def __pow__(self, exponent: Peer) -> Traced:
        """This may be a union: an int to a negative power is a float."""
        return abstract.binary("pow", self, exponent)

    def __rpow__(self, base: Peer) -> Traced:
        return abstract.binary("pow", base, self)

    def __getitem__(self, key: Traced) -> Operand:
        return cast("Operand", abstract.get_item(self, key))

    def __setitem__(self, key: Traced, value: Traced) -> None:
        abstract.set_item(self, key, value)

    def __bool__(self) -> bool:
        raise Unsupported("a decision that must be made while compiling, on a value known only at run time")


class Scalar(Runtime["Number"]):
    """A Python number or a NumPy scalar: `cls` says which."""

    __slots__ = ("cls", "value")

    def __init__(self, value: Value, cls: type) -> None:
        self.value, self.cls = value, cls

    def __repr__(self) -> str:
        return f"<{self.cls.__name__} {self.value}>"

    @property
    def dtype(self) -> DType:
        return self.value.scalar.dtype


class Array(Runtime["Operand"]):
    """An ndarray. `whole` is false for a view, which is never the object that it was taken from."""

    __slots__ = ("identity", "readonly", "value", "whole")
    cls = np.ndarray

    def __init__(self, value: Value, *, whole: Value = TRUE, readonly: bool = False) -> None:
        self.value, self.whole, self.readonly = value, whole, readonly
        self.identity: Value | None = None  # tells this view from equal ones, where it may be handed out twice

    def __repr__(self) -> str:
        return f"<array {self.dtype}{list(self.extents)}>"

    @property
    def type(self) -> ArrayType:
        return self.value.array

    @property
    def dtype(self) -> DType:
        return self.type.element.dtype

    @property
    def ndim(self) -> int:
        return self.type.rank

    @property
    def extents(self) -> tuple[Value, ...]:
        """The shape as IR values."""
        return self.type.shape

    @property
    def shape(self) -> tuple[Int, ...]:
        """The shape as the user's code sees it."""
        return tuple(number(extent, int) for extent in self.extents)

    @property
    def size(self) -> Int:
        return number(product(self.extents), int)

    def viewed(self, value: Value) -> Array:
        return Array(value, whole=FALSE, readonly=self.readonly)


class Opaque(Symbolic):
    """A Python object of class `cls` that can only be passed on. `example` is the object seen while tracing."""

    allocation_site: Hashable = None  # see `allocation_sites`
    codes: Array | None = None  # the code points of a string

    def __init__(self, value: Value, cls: type, example: object = None) -> None:
        self.value, self.cls, self.example = value, cls, example


class Reference(Symbolic):
    """One of the many `objects` in a collection of the caller's. A join carries only its `index` among them."""

    joined: JoinType
    index: Value

    @property
    def objects(self) -> Reached:
        raise NotImplementedError


class Deferred(Symbolic):
    """`function(*args)`, of class `cls`, on immutable values: a message or an exception, made only if it is needed."""

    allocation_site: Hashable = None

    def __init__(self, cls: type, function: Callable[..., object], *args: Traced) -> None:
        self.cls, self.function, self.args = cls, function, args


class Character(Symbolic):
    """A string of length one. `code` is an int."""

    cls = str

    def __init__(self, code: Int) -> None:
        self.code = code


class Text(Symbolic):
    """A string or bytes that is no Python object yet, such as a slice: a read-only vector of its code points."""

    buffer: Array | None = None  # where a concatenation has left room for more: see `models.strings.joined`

    def __init__(self, cls: type, codes: Array, buffer: Array | None = None) -> None:
        self.cls, self.codes, self.buffer = cls, codes, buffer

    @staticmethod
    def code_type(cls: type) -> ScalarType:
        return scalar_type("u4" if cls is str else "u1")


class Union(Symbolic):
    """One of `options`, picked by `tag`: what a variable holds after paths gave it values of unlike types.

    While the option is a Python number, each floating-point or int64 option holds that number converted.
    """

    def __init__(self, tag: Value, options: tuple[Traced, ...]) -> None:
        self.tag, self.options = tag, options


class Marker(Symbolic):
    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name


UNBOUND = Marker("unbound")  # the variable has not been assigned
DEAD = Marker("dead")  # nothing reads the variable before it is assigned again


# What the user's code can hold while it is traced. An IR value is none of these: `number` and `Array` wrap those.

Int: TypeAlias = Scalar | int  # a Python int, such as a length
Integer: TypeAlias = Int | np.integer[Any]
PythonNumber: TypeAlias = Int | float | complex
Number: TypeAlias = PythonNumber | np.number[Any] | np.bool_
Operand: TypeAlias = Array | Number
# Constants include a few objects of NumPy's that no annotation needs to name, such as `np.s_` and a `finfo`.
Constant: TypeAlias = (
    int
    | float
    | complex
    | np.generic
    | str
    | bytes
    | range
    | slice
    | frozenset[object]
    | DType
    | enum.Enum
    | Callable[..., object]  # a class, or a library's function
    | types.ModuleType
    | types.EllipsisType
    | None
)
Static: TypeAlias = Constant | tuple["Static", ...]
Traced: TypeAlias = Symbolic | Constant | Sequence["Traced"]  # a tuple, or the real list that a handler gets for a list
Keywords: TypeAlias = Mapping[str, Traced]


@overload
def number(value: Value, cls: type[int]) -> Int: ...
@overload
def number(value: Value, cls: type | None = None) -> Number: ...
def number(value: Value, cls: type | None = None) -> Number:
    """A scalar of class `cls`, by default NumPy's for the value's type. A constant becomes a real number."""
    cls = cls or value.scalar.dtype.type
    return cls(value.value) if isinstance(value, Const) else Scalar(value, cls)


def class_of(x: Traced) -> type:
    """What `type(x)` would be in the user's code."""
    return getattr(x, "cls", type(x)) if isinstance(x, Symbolic) else type(x)


def options_of(x: Traced) -> tuple[Traced, ...]:
    return x.options if isinstance(x, Union) else (x,)


def is_among(x: object, known: Iterable[object]) -> bool:
    """`x in known`, by identity. On a traced value or a user's object, `==` would run code."""
    return any(x is item for item in known)


def may_be(x: Traced, marker: Traced) -> bool:
    """Whether `x` is that very object on some path."""
    return is_among(marker, options_of(x))


def is_number(x: Traced) -> TypeIs[Number]:
    return isinstance(x, Scalar) or type(x) in NUMBER_TYPES


def is_operand(x: Traced) -> TypeIs[Operand]:
    return isinstance(x, Array) or is_number(x)


def is_python_number(x: Traced) -> TypeGuard[PythonNumber]:
    return (x.cls if isinstance(x, Scalar) else type(x)) in PYTHON_NUMBERS


def is_integer(x: Traced) -> TypeGuard[Integer]:
    """Whether `x` is a scalar that has `__index__`."""
    return is_number(x) and issubclass(class_of(x), int | np.integer)


def is_static(x: Traced) -> bool:
    """Whether `x` is the real, immutable thing, all the way down."""
    if isinstance(x, tuple):
        return all(map(is_static, x))
    if isinstance(x, slice):
        return is_static((x.start, x.stop, x.step))
    return not isinstance(x, Symbolic | list | dict)


def as_number(x: Traced) -> Number:
    if not is_number(x):
        raise Unsupported(f"a {class_of(x).__name__} in place of a number")
    return x


def value_of(x: Number) -> Value:
    """A number's IR value, in its own type."""
    if isinstance(x, Scalar):
        return x.value
    if type(x) is int and not -(2**63) <= x < 2**63:
        raise Unsupported("a Python int that needs more than 64 bits", "use np.uint64 or a float")
    return const(x, NUMBER_TYPES[type(x)])


def element_type(dtype: DType) -> ScalarType:
    if dtype not in SCALAR_TYPES:
        raise Unsupported(f"the dtype {dtype}", "use a bool, integer, floating-point or complex dtype in native order")
    return SCALAR_TYPES[dtype]
