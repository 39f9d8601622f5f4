"""Wrappers: values that the IR has no type for, such as dates or records, held as plain arrays and numbers.

A wrapper is neither an `Array` nor a number, so no handler takes it for its parts. What its class does not model is
refused. It is immutable, though the arrays in it can be written.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from jitcore.runtime.calling import guards
from jitcore.trace.core.operator_names import SYMBOLS, UFUNCS, UNARY
from jitcore.trace.core.refusals import refuse, refuse_operator
from jitcore.trace.core.values import Array, Symbolic, Traced

if TYPE_CHECKING:
    from jitcore.runtime.calling.sites import Template
    from jitcore.trace.boundary.boxing import Boxer
    from jitcore.trace.control.iteration import Indexed

Unwrapper = Callable[[Any, guards.Path], Traced]
Override = Callable[[Any, Sequence[Traced], Mapping[str, Traced]], Traced]

DECLINED: Traced = NotImplemented  # with a type that can be checked

UNWRAPPERS: list[Unwrapper] = []
OVERRIDES: list[Override] = []


def unwraps(unwrapper: Unwrapper) -> Unwrapper:
    """Register what makes a wrapper of the outside object at a path, and guards it. It gives None for any other."""
    UNWRAPPERS.append(unwrapper)
    return unwrapper


def overrides(override: Override) -> Override:
    """Register what is asked first about a call to a library's function, as `__array_function__` is in NumPy.

    It gets real lists for lists and never a union, and gives DECLINED for a call that is not its own.
    An array's method comes as `np.ndarray.name`, and a generator's likewise.
    """
    OVERRIDES.append(override)
    return override


def overridden(function: object, args: Sequence[Traced], keywords: Mapping[str, Traced]) -> Traced:
    results = (override(function, args, keywords) for override in OVERRIDES)
    return next((result for result in results if result is not DECLINED), DECLINED)


def wrappers_in(x: Traced) -> Iterator[Wrapper]:
    """The wrappers in a value, looking into tuples and real lists."""
    if isinstance(x, Wrapper):
        yield x
    elif isinstance(x, tuple | list):
        for item in x:
            yield from wrappers_in(item)


def as_arrays(x: Traced) -> Traced:
    """What an array reads from an index or an assigned value."""
    if isinstance(x, tuple) and any(isinstance(item, Wrapper) for item in x):
        return tuple(map(as_arrays, x))
    return x.as_array() if isinstance(x, Wrapper) else x


class Wrapper(Symbolic):
    """A value made of `parts`, which branches, loops and lists carry. Its class and `label` say all the rest."""

    @property
    def cls(self) -> type:
        """The class that the user's code sees."""
        raise NotImplementedError

    @property
    def label(self) -> Hashable:
        raise NotImplementedError

    @property
    def parts(self) -> tuple[Traced, ...]:
        """Arrays, numbers, constants, opaque objects and other wrappers."""
        raise NotImplementedError

    @classmethod
    def from_parts(cls, label: Any, parts: Sequence[Traced]) -> Self:
        raise NotImplementedError

    @property
    def description(self) -> str:
        """The value's name in a refusal."""
        return repr(self.cls.__name__)

    @property
    def view(self) -> Array | None:
        """The array whose identity is the wrapper's own, if there is one."""
        return None

    @property
    def own_array(self) -> Array | None:
        """An array that identifies the object, if the function made it and no other object shares that array."""
        return None

    def box(self, boxer: Boxer) -> Template:
        """A template that builds the real object."""
        raise refuse("passing out of compiled code a", self)

    def sample(self, make: Callable[[Traced], Any]) -> object:
        """A real object to try a library function on, from the samples that `make` gives for its parts."""
        raise refuse("passing NumPy a", self)

    def as_array(self) -> Traced:
        raise refuse("making an array of", self)

    # Python's operations

    def attribute(self, name: str) -> Traced:
        """The attribute, or UNBOUND where the real object is known to have none."""
        raise refuse(f"the attribute {name!r} of", self)

    def set_attribute(self, name: str, value: Traced) -> None:
        raise refuse(f"assigning to the attribute {name!r} of", self)

    def get_item(self, key: Traced) -> Traced:
        raise refuse("indexing", self)

    def set_item(self, key: Traced, value: Traced) -> None:
        raise refuse("assigning to an item of", self)

    def length(self) -> Traced:
        raise refuse("the length of", self)

    def items(self) -> Indexed:
        """The items that iterating over it gives."""
        raise refuse("iteration over", self)

    def truth(self) -> Traced:
        raise refuse("the truth value of", self)

    def contains(self, item: Traced) -> Traced:
        raise refuse("`in` on", item, self)

    def unary(self, name: str) -> Traced:
        """In every operator method, `name` is as in the `operator` module."""
        raise refuse_operator(name, self)

    def binary(self, name: str, x: Traced, y: Traced) -> Traced:
        """`x <name> y`, where `self` is `x` or `y`. DECLINED passes the operator to the other operand."""
        return DECLINED

    def in_place(self, name: str, y: Traced) -> Traced:
        """Asked only if the real class has the in-place method."""
        raise refuse(f"the operator {SYMBOLS[name]}= on", self, y)

    def special_method(self, name: str) -> Callable[..., Traced] | None:
        """The operation above that Python knows by this name, or None if the real class lacks it."""
        spellings = (name, "__getitem__") if name == "__iter__" else (name,)  # a sequence needs no `__iter__`
        if all(guards.member_of(self.cls, known) is guards.MISSING for known in spellings):
            return None
        operator = name.strip("_")
        if operator in UNARY:
            return functools.partial(self.unary, operator)
        if operator.startswith("i") and operator[1:] in UFUNCS:
            return functools.partial(self.in_place, operator[1:])
        if name not in _SPECIAL_METHODS:
            raise refuse(f"the method {name} of", self)
        method: Callable[..., Traced] = getattr(self, _SPECIAL_METHODS[name])
        return method


_SPECIAL_METHODS = {
    "__getitem__": "get_item",
    "__setitem__": "set_item",
    "__len__": "length",
    "__iter__": "items",
    "__bool__": "truth",
    "__contains__": "contains",
}
