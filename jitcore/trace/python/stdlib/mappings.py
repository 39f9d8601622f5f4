"""The caller's objects of a subclass of `dict`, such as the bunches in which libraries keep constants and results.

They can be read and not changed. Guards read the items from a plain copy.
"""

from __future__ import annotations

import collections
import functools
import operator
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

from jitcore.runtime.calling import guards
from jitcore.runtime.calling.sites import Template
from jitcore.trace.boundary.boxing import Boxer
from jitcore.trace.core import abstract, lookup, wrappers
from jitcore.trace.core.callables import Bound, Intrinsic
from jitcore.trace.core.context import current
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.values import UNBOUND, Opaque, Traced

MAX_ITEMS = 256  # that are copied for each call

_BASES = (dict, collections.OrderedDict)
_READERS: dict[str, Callable[..., Any]] = {
    "__getitem__": operator.getitem,
    "__contains__": operator.contains,
    "__len__": len,
    "__iter__": iter,
}
_METHODS = ("get", "items", "keys", "values")


@wrappers.unwraps
def _unwrap(value: object, path: guards.Path) -> Traced:
    cls = type(value)
    if cls is dict or not issubclass(cls, dict):
        return None
    is_native = [base in _BASES for base in cls.__mro__[:-1] if lookup.is_immutable(base)]
    hooks = [lookup.member(cls, name) for name in ("__getattribute__", "__iter__", "__missing__")]
    if not all(is_native) or any(hook.is_users for hook in hooks):
        return None
    current().inputs.guard(guards.TypeIs(path, cls))
    return _Mapping(current().inputs.handle(value, path))


class _Mapping(wrappers.Wrapper):
    def __init__(self, handle: Opaque) -> None:
        self.handle = handle

    @property
    def cls(self) -> type:
        return self.handle.cls

    @property
    def label(self) -> Hashable:
        return self.cls

    @property
    def parts(self) -> tuple[Traced, ...]:
        return (self.handle,)

    @classmethod
    def from_parts(cls, label: Any, parts: Sequence[Traced]) -> Self:
        assert isinstance(parts[0], Opaque)
        return cls(parts[0])

    def box(self, boxer: Boxer) -> Template:
        return boxer.box(self.handle)

    def _copy(self, *, of_attributes: bool = False) -> Traced:
        inputs, real = current().inputs, self.handle.example
        if (path := inputs.path_of(self.handle)) is None or not inputs.is_as_on_entry:
            raise refuse("reading", self)
        if of_attributes:
            real, path = vars(real), guards.Attribute(path, "__dict__")
        if not isinstance(real, dict) or dict.__len__(real) > MAX_ITEMS:
            raise refuse("reading so large a", self)
        return inputs.lift(dict.copy(real), guards.Converted(path, dict.copy))

    def _bound(self, found: lookup.Member) -> Traced:
        if type(found.raw) is types.FunctionType:
            return Bound(found.lift(), (self,))
        if not hasattr(type(found.raw), "__get__"):
            return found.lift()
        name = getattr(found.raw, "__name__", None)
        if getattr(found.raw, "__objclass__", None) not in _BASES or name not in (*_READERS, *_METHODS):
            raise refuse(f"the attribute {found.name!r} of", self)
        found.pin()
        return Intrinsic(name, functools.partial(self._read, name))

    def _read(self, name: str, /, *args: Traced) -> Traced:
        if name in _READERS:
            return abstract.call(_READERS[name], [self._copy(), *args], {})
        return abstract.call(abstract.get_attribute(self._copy(), name), args, {})

    def _call(self, name: str, *args: Traced) -> Traced:
        return abstract.call(self._bound(lookup.member(self.cls, name)), args, {})

    def attribute(self, name: str) -> Traced:
        found = lookup.member(self.cls, name)
        if self.cls.__dictoffset__ and not hasattr(type(found.raw), "__set__"):
            own = self._copy(of_attributes=True)
            if abstract.call(operator.contains, [own, name], {}) is True:
                return abstract.get_item(own, name)
        if found:
            return self._bound(found)
        return self._call("__getattr__", name) if lookup.member(self.cls, "__getattr__") else UNBOUND

    def special_method(self, name: str) -> Any:
        if name in _READERS:
            return functools.partial(self._call, name)
        return super().special_method(name)
