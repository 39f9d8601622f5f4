"""Carries guards and sites to another process, if every object in them has a counterpart there.

A trace relies on what is immutable about an object once a guard has pinned it. So a counterpart must be alike in that:

| Object | Is found by | And must have |
|---|---|---|
| A module, or its namespace | Its name | Nothing more, since each name that is read from it is guarded |
| The code of a function | The path of its guard | The same bytes, file and lines |
| A function or class of Python's, NumPy's or the runtime's | Its name | That very name, which no replacement has |

Anything else that has an identity, such as a class of the user's or a function of another library, has none.
"""

from __future__ import annotations

import builtins
import hashlib
import importlib
import io
import marshal
import pickle
import sys
import types
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from jitcore.ir.location import Origin
from jitcore.runtime.calling import abi, guards, sites

_VALUES = {types.NoneType, types.EllipsisType, bool, int, float, complex, str, bytes, tuple, range, slice}
_VALUES |= {Origin, guards.Packing}
_RECORDS = (guards.Path, guards.Guard, abi.Leaf, sites.Template, sites.SiteInfo)

# What is defined in these is settled by the versions in the cache's key.
_LIBRARIES = ("builtins", "math", "cmath", "_operator", "itertools", "_functools", "numpy")
_OURS = ("jitcore.runtime.", "jitcore.ir.location", "jitcore.api.jitted", __name__)
_UNLISTED_CLASSES = {"function": "FunctionType", "module": "ModuleType", "NoneType": "NoneType"}  # in `types`
_DISPATCHER = type(np.sum)

Name = tuple[str, str, str]  # of its class, of its module, and its own


class NotPortable(Exception):
    """An object has no counterpart."""


def dumps(value: object, function: types.FunctionType, pins: Iterable[guards.Guard]) -> bytes:
    """`pins` are the guards of a trace of `function`. Raises `NotPortable`."""
    file = io.BytesIO()
    _Pickler(file, function, pins).dump(value)
    return file.getvalue()


def loads(data: bytes, function: types.FunctionType, arguments: Sequence[Any]) -> Any:
    """Raises `NotPortable`. It runs no code of the user's."""
    return _Unpickler(data, function, arguments).load()


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, function: types.FunctionType, pins: Iterable[guards.Guard]) -> None:
        super().__init__(file)
        self.references: dict[int, tuple[Any, ...]] = {id(function): ("function",)}
        for pin in pins:
            if isinstance(pin, guards.Is) and type(pin.obj) is types.CodeType:
                self.references.setdefault(id(pin.obj), ("code", pin.path, _digest(pin.obj)))

    def persistent_id(self, obj: Any) -> tuple[Any, ...] | None:
        cls = type(obj)
        if cls in _VALUES:
            return None
        if issubclass(cls, _RECORDS):
            is_copied = cls is guards.Known and type(obj.obj) in _VALUES and obj.obj is not None
            if is_copied or cls is abi.Object:  # a trace looks into the objects that it hands to Python, unguarded
                raise NotPortable
            return None
        if id(obj) in self.references:
            return self.references[id(obj)]
        if issubclass(cls, np.dtype) and obj.isbuiltin == 1 and obj.kind in "biufc":
            return "dtype", obj.char  # which tells `long` from `longlong`
        if cls in guards.SCALAR_LEAVES:
            return "scalar", obj.dtype.char, obj.tobytes()
        if cls is types.ModuleType or cls is dict:
            module = _module((obj if cls is dict else vars(obj)).get("__name__"))
            if obj is module or obj is vars(module):
                return "module" if obj is module else "namespace", module.__name__
        elif _named(name := _name_of(obj)) is obj:
            return self.references.setdefault(id(obj), ("named", *name))
        raise NotPortable

    def reducer_override(self, obj: Any) -> Any:
        """Lists and dicts are refused, since they may be the user's. So those of `Apply` go as tuples."""
        if type(obj) is sites.Apply:
            return _apply, (obj.function, tuple(obj.args), tuple(obj.keywords.items()))
        if issubclass(type(obj), _RECORDS):
            return type(obj), tuple(getattr(obj, name) for name in obj.__match_args__)
        return NotImplemented


def _apply(function: Any, args: tuple[sites.Template, ...], keywords: tuple[Any, ...]) -> sites.Apply:
    return sites.Apply(function, args, dict(keywords))


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, function: types.FunctionType, arguments: Sequence[Any]) -> None:
        super().__init__(io.BytesIO(data))
        self.function, self.arguments = function, arguments

    def persistent_load(self, pid: Any) -> Any:
        match pid:
            case ["function"]:
                return self.function
            case ["code", path, digest] if type(code := self.peek(path)) is types.CodeType and _digest(code) == digest:
                return code
            case ["dtype", char]:
                return np.dtype(char)
            case ["scalar", char, data]:
                return np.frombuffer(data, char)[0]
            case ["module", name]:
                return _module(name)
            case ["namespace", name]:
                return vars(_module(name))
            case ["named", *name] if _name_of(found := _named(tuple(name))) == tuple(name):
                return found
        raise NotPortable

    def peek(self, path: guards.Path) -> object:
        """As `guards.follow`, but no guard has yet said what lies on the way, so it enters only built-in types."""
        if isinstance(path, guards.Known | guards.Argument):
            return guards.follow(path, self.arguments)
        holder: Any = self.peek(path.of) if isinstance(path, guards.Attribute | guards.Item | guards.Cell) else None
        try:
            match path:
                case guards.Item(_, key) if type(holder) in (dict, list, tuple):
                    return holder[key]
                case guards.Cell(_, index) if type(holder) is types.FunctionType:
                    return holder.__closure__[index].cell_contents  # type: ignore[index]
                case guards.Attribute(_, name) if type(holder) is types.FunctionType:
                    return getattr(holder, name)
                case guards.Attribute(_, name) if type(holder) is types.ModuleType or _is_jitted(holder):
                    return vars(holder)[name]
        except (AttributeError, LookupError, TypeError, ValueError):
            pass
        raise NotPortable


def _is_jitted(x: object) -> bool:
    return type(x) is getattr(sys.modules.get("jitcore.api.jitted"), "Jitted", None)


def _digest(code: types.CodeType) -> bytes:
    return hashlib.sha256(marshal.dumps(_without_slices(code), 2)).digest()  # later formats depend on reference counts


def _without_slices(constant: object) -> Any:
    """Python 3.14 has slices among its constants, which that format lacks. Lists, never constants, replace them."""
    if isinstance(constant, slice):
        return [constant.start, constant.stop, constant.step]
    if isinstance(constant, types.CodeType):
        return [constant.replace(co_consts=()), _without_slices(constant.co_consts)]
    return tuple(map(_without_slices, constant)) if type(constant) is tuple else constant


def _module(name: object) -> types.ModuleType:
    """One that has been imported under its own name, and that has Python's own built-ins."""
    module = sys.modules.get(name) if type(name) is str else None
    if type(module) is not types.ModuleType or vars(module).get("__name__") != name:
        raise NotPortable
    if (own := vars(module).get("__builtins__", builtins)) is not builtins and own is not vars(builtins):
        raise NotPortable
    return module


def _name_of(obj: Any) -> Name:
    cls = type(obj)
    if cls is np.ufunc:
        return cls.__name__, "numpy._core._multiarray_umath", obj.__name__
    if cls is types.MethodDescriptorType:
        home = module = obj.__objclass__.__module__
    elif cls is types.FunctionType:
        home, module = obj.__globals__.get("__name__"), obj.__module__  # a wrapper may have copied the second
    elif cls in (type, type(guards.Packing), types.BuiltinFunctionType, _DISPATCHER):
        home = module = obj.__module__
    else:
        raise NotPortable
    if not all(type(x) is str and (x.partition(".")[0] in _LIBRARIES or x.startswith(_OURS)) for x in (home, module)):
        raise NotPortable
    return cls.__name__, module, obj.__qualname__


def _named(name: Name) -> object:
    _, module, qualified = name
    if module == "builtins" and qualified in _UNLISTED_CLASSES:
        return getattr(types, _UNLISTED_CLASSES[qualified])
    try:
        found: object = importlib.import_module(module)
        for part in qualified.split("."):
            found = vars(found)[part]
    except (ImportError, KeyError, TypeError):
        raise NotPortable from None
    return found
