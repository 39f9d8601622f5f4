"""Calls from compiled code to Python, and how their results come back."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from jitcore.ir import ops
from jitcore.ir.types import I64, OBJECT, ArrayType, DType, Type
from jitcore.ir.values import EXTENT, ONE, Interval, Value, Var, dense
from jitcore.runtime.calling import abi, error_helpers, guards, library_helpers, sites
from jitcore.runtime.calling.sites import Apply, Template
from jitcore.trace.boundary import boxing, other_code
from jitcore.trace.boundary.places import Reached
from jitcore.trace.control import join_types
from jitcore.trace.core.context import current
from jitcore.trace.core.errors import require_machine_number
from jitcore.trace.core.values import (
    NUMBER_TYPES,
    Array,
    Character,
    Deferred,
    Opaque,
    Scalar,
    Text,
    Traced,
    Union,
    element_type,
    is_among,
    is_static,
)


class Result:
    """The expected result of a library call: makes the op's results, and the guards that check and unbox them."""

    def __init__(self) -> None:
        self.op = current().b.create(ops.CALL)
        self.guards: list[guards.Guard] = []
        self._words: list[int] = []
        self._next_word = 0
        self._is_guess, self._form = False, object()

    def guess(self, form: object = None) -> None:
        """The result may turn out not to be as expected. With `form`, that is known from `error_helpers.form_of`."""
        self._is_guess, self._form = current().budget is not None, form

    def _read(self, path: guards.Path, leaf: abi.Leaf) -> int:
        word, self._next_word = self._next_word, self._next_word + leaf.words
        self.guards.append(guards.Read(path, leaf, word))
        return word

    def _result(self, type: Type, word: int, declared: Interval | None = None) -> Value:
        self.op.results.append(Var(type, self.op, declared))
        self._words.append(word)
        return self.op.results[-1]

    def number(self, path: guards.Path, cls: type) -> Scalar:
        return Scalar(self._result(NUMBER_TYPES[cls], self._read(path, boxing.scalar_leaf(cls))), cls)

    def ticks(self, path: guards.Path, dtype: DType) -> Scalar:
        """Expect a date or a duration at the path, and give its ticks."""
        return Scalar(self._result(I64, self._read(path, abi.NumpyScalar(dtype))), np.int64)

    def object(self, path: guards.Path, cls: type) -> Opaque:
        return Opaque(self._result(OBJECT, self._read(path, abi.Object())), cls)

    def array(
        self,
        path: guards.Path,
        dtype: np.dtype[Any],
        shape: Sequence[Value | None],
        order: Sequence[int],
        packed: bool,
        *,
        readonly: bool = False,
    ) -> Array:
        """The caller vouches for the extents that it gives. A `packed` array must be contiguous in `order`.

        For dates and durations it gives their ticks.
        """
        rank, is_date = len(shape), dtype.kind in "mM" and dtype.isnative
        element = I64 if is_date else element_type(dtype)
        word = self._read(path, abi.Array(dtype if is_date else element.dtype, rank))
        self.guards.append(guards.Writeable(word, not readonly))
        extents = [self._result(I64, word + 2 + k, EXTENT) if n is None else n for k, n in enumerate(shape)]
        type = dense(element, extents, order)
        if packed:
            self.guards.append(guards.Layout(word, rank, tuple(order), guards.Packing.DENSE))
        else:
            strides = [ONE if n == ONE else self._result(I64, word + 2 + rank + k) for k, n in enumerate(shape)]
            type = ArrayType(type.element, type.shape, tuple(strides), type.order)
        return Array(self._result(type, word), readonly=readonly)

    def emit(self, boxer: boxing.Boxer, template: Template, name: str, **attrs: Any) -> None:
        """Build the call. `attrs` are those of the `call` op: `writes`, `views`, `outside` and `transfer`."""
        append = functools.partial(self.append, boxer, template, name, **attrs)
        other_code.call_back(self.op, boxer.shown, append) if boxer.shown else append()

    def append(self, boxer: boxing.Boxer, template: Template, name: str, **attrs: Any) -> None:
        """`emit` for a function that runs no method of its arguments, and so no user code."""
        current().require_few(sum(isinstance(x.type, ArrayType) for x in boxer.payload))
        is_checked = self._is_guess and current().needs_exit()
        if is_checked:
            template, name = self._checked(boxer, template, name, attrs), "choose"
        if is_checked or (isinstance(template, Apply) and is_among(template.function, _TRANSFERS)):
            attrs["transfer"] = "out"
        self.op.operands = boxer.payload
        self.op.attrs = {"name": name, "site": boxer.site(template, self.guards), "words": tuple(self._words)}
        current().surprises |= {self.op.attrs["site"]} if self._is_guess and not is_checked else set()
        self.op.attrs |= {key: value for key, value in attrs.items() if value}
        if handlers := current().handlers:
            handlers.catch_call(self.op)
        for variable in self.op.results:  # boxing may have built ops, which the results must be younger than
            variable.id = Var(I64).id
        current().b.append(self.op)

    def _checked(self, boxer: boxing.Boxer, template: Template, name: str, attrs: dict[str, Any]) -> Template:
        """Emit the call itself, then a check that its result fits. Gives the template that unpacks that result."""
        first, payload = Result(), map(sites.Payload, range(len(boxer.payload)))
        fits, outcome = first.number(guards.Item(RESULT, 0), bool), first.object(guards.Item(RESULT, 1), object)
        attempt = Apply(error_helpers.as_guessed, [sites.Constant(template), sites.Constant(self._form), *payload])
        first.append(boxer, attempt, name, **{key: attrs.pop(key, ()) for key in ("writes", "outside")})
        first.op.operands = list(first.op.operands)
        require_machine_number(fits.value, f"{name} gave another kind of result than before")
        return boxer.box(outcome)


RESULT = guards.Argument(0)
_TRANSFERS = (sites.choose, list, list.append)  # they make an object of their operand, or collect such objects


def call(function: Callable[..., object], /, *args: Traced, outside: bool = False, **keywords: Traced) -> None:
    """Call a Python function for its effect. `outside` says that the caller can see that effect."""
    boxer = boxing.Boxer()
    Result().emit(boxer, boxer.apply(function, *args, keywords=keywords), function.__name__, outside=outside)


def call_hooked(
    hooks: Iterable[Reached], function: Callable[..., object], /, *args: Traced, **keywords: Traced
) -> None:
    """Call a Python function for an effect that goes through objects which the user can replace, as `print` does."""
    inputs, boxer = current().inputs, boxing.Boxer()
    for hook, path in () if inputs.sizes.only_program else hooks:
        inputs.guard(guards.TypeIs(path, type(hook)))
        if isinstance(hook, types.FunctionType):
            inputs.guard(guards.Is(guards.Attribute(path, "__code__"), hook.__code__))
        boxer.shown.append(hook)
    Result().emit(boxer, boxer.apply(function, *args, keywords=keywords), function.__name__, outside=True)


def call_object(cls: type, function: Callable[..., object], /, *args: Traced, **keywords: Traced) -> Opaque:
    """Call a Python function for an object that compiled code only passes on."""
    boxer, result = boxing.Boxer(_here() if function is sites.choose else None), Result()
    value = result.object(RESULT, cls)
    result.emit(boxer, boxer.apply(function, *args, keywords=keywords), function.__name__)
    return value


def call_number(
    cls: type, function: Callable[..., object], /, *args: Traced, outside: bool = False, **keywords: Traced
) -> Scalar:
    """Call a Python function whose result has a known class."""
    boxer, result = boxing.Boxer(), Result()
    value, template = result.number(RESULT, cls), boxer.apply(function, *args, keywords=keywords)
    if cls is int:
        template = Apply(library_helpers.machine_int, [template])
        result.guess()
    result.emit(boxer, template, function.__name__, outside=outside)
    return value


def call_vector(
    dtype: DType,
    length: Value | None,
    name: str,
    function: Callable[..., object],
    *args: Traced,
    readonly: bool = False,
    **attrs: object,
) -> Array:
    """Call a Python function that gives a contiguous array of one axis. `name` is the user's word for it."""
    boxer, result = boxing.Boxer(), Result()
    vector = result.array(RESULT, dtype, [length], [0], packed=True, readonly=readonly)
    result.emit(boxer, boxer.apply(function, *args), name, **attrs)
    return vector


def call_keeping(function: Callable[..., None], /, *args: Traced) -> None:
    """Call a Python function that stores its arguments where the caller can see them."""
    boxer = boxing.Boxer(_here())
    Result().emit(boxer, boxer.apply(function, *args), function.__name__, outside=True)


def _here() -> Hashable:
    """The destination of a call. It stays the same when a loop's body is traced again."""
    trace = current()
    return trace.position.origin("") if trace.loop_depth else object()


@join_types.materialize.implementation
def materialize(value: Deferred) -> Opaque:
    return call_object(value.cls, value.function, *value.args)


def to_object(value: Traced) -> Opaque:
    return call_object(object, sites.choose, 0, value)


def deferred(cls: type, function: Callable[..., object], *args: Traced) -> Traced:
    """`function(*args)` as a message or an exception: later, if nothing in the arguments can change meanwhile."""

    return Deferred(cls, function, *args) if _is_immutable(args) else call_object(cls, function, *args)


def _is_immutable(x: Traced) -> bool:
    if isinstance(x, Union | tuple):
        return all(map(_is_immutable, x.options if isinstance(x, Union) else x))
    return (
        x.cls is str if isinstance(x, Opaque) else is_static(x) or isinstance(x, Scalar | Character | Text | Deferred)
    )
