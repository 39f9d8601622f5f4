"""The outside values that are compiled in as constants, and how each sort is guarded."""

import enum
import re
import sys
import types
from typing import Any

import numpy as np

from jitcore.trace.core.values import NUMBER_TYPES

_BY_VALUE = (bool, str, bytes, np.str_, np.bytes_, range)
_BY_IDENTITY = (
    type,
    types.NoneType,
    types.EllipsisType,
    types.NotImplementedType,
    types.ModuleType,
    types.CodeType,
    np.ufunc,
    enum.Enum,
    np.finfo,
    np.iinfo,
    type(sys.float_info),
    type(vars(np)["_NoValue"]),
    type(sys.version_info),
    types.UnionType,
    re.Pattern,
)


def is_guarded_by_value(x: Any) -> bool:
    """This module avoids `isinstance`, which asks an object for its `__class__` and so may run user code."""
    if type(x) is frozenset:
        return all(map(is_plain_key, x))
    return type(x) in _BY_VALUE or (issubclass(type(x), np.dtype) and x.metadata is None)


def is_guarded_by_identity(x: object) -> bool:
    """An instance of a subclass of `str` may have attributes of its own, and an `==` that ignores its text."""
    cls = type(x)
    return issubclass(cls, _BY_IDENTITY) or (issubclass(cls, str | bytes) and cls not in _BY_VALUE)


def is_plain_key(key: object) -> bool:
    if type(key) is tuple:
        return all(map(is_plain_key, key))
    return type(key) in NUMBER_TYPES or is_guarded_by_value(key) or is_guarded_by_identity(key)
