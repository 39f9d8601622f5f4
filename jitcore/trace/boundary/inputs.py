"""Reads the world outside the function, and records a guard for each thing that the trace relies on.

Numbers and arrays become parameters of the IR function. Only structure is guarded by value.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from jitcore.ir.graph import Region
from jitcore.ir.types import OBJECT
from jitcore.runtime.calling import abi, guards
from jitcore.runtime.calling.guards import Attribute, Item, Known, Path
from jitcore.trace.boundary import twin_dtypes
from jitcore.trace.boundary.classes import is_plain_class, is_plain_named_tuple
from jitcore.trace.boundary.constants import is_guarded_by_identity, is_guarded_by_value
from jitcore.trace.boundary.outside_state import MAX_ITEMS, SHORT_LIST, OutsideState
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.core.callables import Bound, Method, OuterFunction
from jitcore.trace.core.context import current
from jitcore.trace.core.hints import Hints
from jitcore.trace.core.libraries import belongs_to_numpy, is_scipy_function
from jitcore.trace.core.registry import FUNCTIONS
from jitcore.trace.core.signals import Retrace, Unsupported
from jitcore.trace.core.slots import DictValue, Instance
from jitcore.trace.core.value_tree import put_together
from jitcore.trace.core.values import NUMBER_TYPES, Array, Constant, Opaque, Scalar, Traced
from jitcore.trace.core.wrappers import UNWRAPPERS

MAX_READS = 10_000  # of items, attributes and variables in all
SMALL_OPTION = 4  # an axis, a rank or an order
SHORT_TEXT = 64  # a longer string that is passed in is data, and not an option

CONSTANT_MODULES = ("math", "cmath", "numpy", "sys")

# For an array of another library that the trace may read, gives the function that makes an ndarray of it.
Adapter = Callable[[Any], Callable[[Any], object] | None]


class Inputs(OutsideState):
    def __init__(self, body: Region, sizes: SizeHistory, hints: Hints, adapter: Adapter | None) -> None:
        super().__init__(body, sizes, hints)
        self.adapter = adapter
        self.wrappers: dict[OuterFunction | Bound, tuple[Any, Path]] = {}  # the callables that were seen through
        self._constants: list[tuple[Traced, object, Path]] = []  # for each that is guarded by value, the original
        self._settled_defaults: set[Path] = set()
        self._texts: dict[int, Path] = {}
        self._lifted: dict[Path, Traced] = {}
        self._handles: dict[Path, Opaque] = {}

    def lift(self, value: object, path: Path) -> Traced:
        """The traced value for the object at `path`. What cannot be compiled is `Opaque`, and fails if it is used."""
        if path not in self._lifted:
            if len(self._lifted) >= MAX_READS:
                raise Unsupported(f"more than {MAX_READS:,} values from outside", "pass an array instead")
            self._lifted[path] = self._lift(value, path)
        return self._lifted[path]

    def _lift(self, value: Any, path: Path) -> Traced:
        cls = type(value)
        constant: Constant = value  # if a guard makes it one
        if is_guarded_by_identity(value) or _is_library_function(value):
            self.guard(guards.Is(path, value))
            return constant
        varies = path in self.sizes.varying and path not in self.hints.fixed
        if cls in (str, bytes) and (varies or _is_passed_in(path)) and path not in self.hints.fixed:
            if varies or len(value) > SHORT_TEXT or path in self.hints.texts:
                self.guard(guards.TypeIs(path, cls))
                text = self.handle(value, path)
                self.fixable[text.value.variables()[0]] = path
                return text
            self._texts[id(value)] = path
        if (is_guarded_by_value(value) and not varies) or (cls in NUMBER_TYPES and self._is_constant(value, path)):
            self.guard(guards.Equals(path, value))
            if issubclass(cls, np.dtype) and value.names:  # they can be assigned
                self.guard(guards.Equals(Attribute(path, "names"), value.names))
            self._constants.append((value, value, path))
            return constant
        if leaf := guards.leaf_of(value):
            return self.unbox(value, path, leaf)
        for unwrap in UNWRAPPERS:
            if (wrapper := unwrap(value, path)) is not None:
                return wrapper
        self.guard(guards.Unreadable(path) if cls in (int, np.ndarray) else guards.TypeIs(path, cls))
        if cls is np.ndarray:  # dates and records are unreadable too, but need not stay opaque
            self.guard(guards.Equals(Attribute(Attribute(path, "dtype"), "kind"), value.dtype.kind))
        traced = self._structure(value, path)
        if isinstance(traced, tuple):
            self._constants.append((traced, value, path))
        elif isinstance(traced, OuterFunction | Bound) and cls not in (types.FunctionType, types.MethodType):
            self.wrappers[traced] = value, path
        return traced

    def unbox(self, example: Any, path: Path, leaf: abi.Leaf) -> Array | Scalar:
        """A parameter for what the leaf reads at the path. `example` is that as a plain array or number."""
        if isinstance(leaf, abi.Array | abi.NumpyScalar) and twin_dtypes.has_twin(leaf.dtype) and current().budget:
            twin_dtypes.note(example.dtype)
            word = self.read(path, dataclasses.replace(leaf, dtype=example.dtype), guards.ReadExactly)
        else:
            word = self.read(path, leaf)
        if isinstance(leaf, abi.Array):
            return self._array(example, path, word)
        parameter = self.parameter(NUMBER_TYPES[type(example)], word, example)
        self.fixable[parameter] = path
        return Scalar(parameter, type(example))

    def _is_constant(self, value: object, path: Path) -> bool:
        owner = path.of.obj if isinstance(path, Attribute) and isinstance(path.of, Known) else None
        is_option = self.sizes.has_options and type(value) is int and abs(value) <= SMALL_OPTION
        if is_option or (isinstance(path, Item) and path.of in self._settled_defaults):
            return True
        return path in self.hints.fixed or (isinstance(owner, types.ModuleType) and owner.__name__ in CONSTANT_MODULES)

    def function(self, value: types.FunctionType, path: Path) -> OuterFunction:
        """A Python function as its code and its variables, whichever library it belongs to."""
        self.guard(guards.TypeIs(path, types.FunctionType))
        self.guard(guards.Is(Attribute(path, "__code__"), value.__code__))
        self.guard(guards.Is(Attribute(path, "__globals__"), value.__globals__))
        if "<" not in value.__code__.co_qualname:  # nested functions and lambdas keep data in their defaults
            self._settled_defaults |= {Attribute(path, name) for name in ("__defaults__", "__kwdefaults__")}
        return OuterFunction(value, path)

    def _structure(self, value: Any, path: Path) -> Traced:
        cls = type(value)

        def attribute(name: str) -> Traced:
            return self.lift(getattr(value, name), Attribute(path, name))

        if cls is types.FunctionType:
            return self.function(value, path)
        if isinstance(wrapped := guards.member_of(cls, "_jitcore_wraps"), str):
            return attribute(wrapped)
        if cls.__module__.startswith("numba.core") and hasattr(value, "py_func"):
            return attribute("py_func")
        if _is_native_method(value):
            self.guard(guards.Equals(Attribute(path, "__name__"), value.__name__))
            return Method(attribute("__self__"), value.__name__)
        if cls is types.MethodType:
            return Bound(attribute("__func__"), (attribute("__self__"),))
        if cls is functools.partial:
            args, keywords = attribute("args"), attribute("keywords")
            if isinstance(args, tuple) and isinstance(keywords, DictValue):
                return Bound(attribute("func"), args, {str(k): x for k, x in self.contents(keywords).values.items()})
        if (
            cls is np.vectorize
            and attribute("signature") is None
            and attribute("cache") is False
            and not value.excluded
        ):
            self.guard(guards.Length(Attribute(path, "excluded"), 0))
            return FUNCTIONS[id(np.vectorize)].handler(attribute("pyfunc"), attribute("otypes"))
        if cls is slice:
            return slice(attribute("start"), attribute("stop"), attribute("step"))
        if (cls is tuple or is_plain_named_tuple(cls)) and len(value) <= MAX_ITEMS and self._is_bare(value, path):
            return put_together((tuple, cls), list(self._items(value, path)))
        if cls is list or cls is dict or is_plain_class(cls):
            return self._container(value, path)
        if convert := self.adapter and self.adapter(value):
            return self.lift(convert(value), guards.Converted(path, convert))
        return self.handle(value, path)

    def _is_bare(self, items: tuple[Any, ...], path: Path) -> bool:
        """Whether a tuple has no attributes of its own."""
        if not type(items).__dictoffset__:
            return True
        self.guard(guards.Length(Attribute(path, "__dict__"), len(vars(items))))
        return not vars(items)

    def same_constant(self, x: Traced, y: Traced) -> bool:
        """`x is y`, where either may have come from outside as one of many equal objects."""

        def origins(z: Traced) -> list[tuple[object, Path]]:
            found = [(original, path) for traced, original, path in self._constants if traced is z]
            return found if found and isinstance(z, tuple) else [*found, (z, Known(z))]  # it may be a literal too

        pairs = list(itertools.product(origins(x), origins(y)))
        for (a, p), (b, q) in pairs:
            if not (isinstance(p, Known) and isinstance(q, Known)):
                self.same_object(a is b, p, q)
        return any(a is b for (a, _), (b, _) in pairs)

    def scans_text(self, text: str | bytes) -> None:
        """The characters of a constant string are read. If it was passed in, later calls may well bring others."""
        if (path := self._texts.get(id(text))) is not None:
            self.extents[path, "text"] = 0
            if len(text) > SHORT_LIST or (path, "text") in self.sizes.seen or not self.sizes.enabled:
                self.hints.texts.add(path)
                raise Retrace

    def handle(self, value: object, path: Path) -> Opaque:
        """The object itself, for passing on."""
        if path not in self._handles:
            parameter = self.parameter(OBJECT, self.read(path, abi.Object()), value)
            self._handles[path] = Opaque(parameter, type(value), value)
        return self._handles[path]

    def handle_of(self, x: Traced, what: str) -> Opaque:
        """The handle of one of the caller's instances. `what` names it in the refusal of any other."""
        if not isinstance(x, Instance) or x.path is None:
            raise Unsupported(f"{what} that is made in the function", "make it outside the function")
        return self.handle(self.original(x), x.path)

    def forget(self) -> None:
        """Drop the references to the caller's objects, once the trace is over."""
        self._forget([*self._handles.values(), *(x for x in self._lifted.values() if isinstance(x, OuterFunction))])

    def path_of(self, x: Opaque | Array) -> Path | None:
        """Where the object was found, if it is one of the caller's."""
        found = self._handles if isinstance(x, Opaque) else self._lifted
        return next((path for path, known in found.items() if type(known) is type(x) and known.value is x.value), None)


def _is_library_function(value: Any) -> bool:
    cls = type(value)
    if id(value) in FUNCTIONS or is_scipy_function(value):
        return True
    if cls is types.BuiltinFunctionType:
        return isinstance(value.__self__, types.ModuleType | types.NoneType | np.ufunc)
    if not belongs_to_numpy(value) or isinstance(getattr(value, "__self__", None), np.random.Generator):
        return False
    is_function = callable(value) and hasattr(value, "__name__") and not isinstance(value, np.vectorize)
    return is_function or cls.__module__.endswith("_index_tricks_impl")


def _is_native_method(value: Any) -> bool:
    """The functions of some extension modules look like methods too, of an object that does not have them."""
    if type(value) is types.BuiltinMethodType:
        return hasattr(value.__self__, value.__name__)
    return type(value) is types.MethodType and belongs_to_numpy(value.__self__)


def _is_passed_in(path: Path) -> bool:
    return _is_passed_in(path.of) if isinstance(path, Attribute | Item) else isinstance(path, guards.Argument)
