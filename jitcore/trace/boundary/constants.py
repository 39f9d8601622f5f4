"""The outside values that are compiled in as constants, and how each sort is guarded."""

import enum
import sys
import types

import numpy as np

from jitcore.trace.core.values import NUMBER_TYPES

BY_VALUE = (bool, str, bytes, np.str_, range, frozenset, np.dtype)
BY_IDENTITY = (
    type,
    types.NoneType,
    types.EllipsisType,
    types.NotImplementedType,
    types.ModuleType,
    np.ufunc,
    enum.Enum,
    np.finfo,
    np.iinfo,
    type(sys.float_info),
    types.UnionType,
)


def is_plain_key(key: object) -> bool:
    if type(key) is tuple:
        return all(map(is_plain_key, key))
    return type(key) in NUMBER_TYPES or isinstance(key, BY_VALUE + BY_IDENTITY)
