"""The classes whose instances the tracer can look into."""

import random
import threading
import types

from jitcore.runtime.calling import guards
from jitcore.trace.core import lookup
from jitcore.trace.core.libraries import belongs_to_numpy

# Written in C, and yet no obstacle. The first has a `__dict__` a thread, and only methods see the second's state.
_TRANSPARENT = (threading.local, *random.Random.__bases__)


def is_plain_named_tuple(cls: type) -> bool:
    """Whether Python and NumPy see an instance as its items, as the tracer does."""
    if not issubclass(cls, tuple) or guards.member_of(cls, "_fields") is guards.MISSING:
        return False
    hooks = ("__iter__", "__len__", "__getattribute__", "__array__", "__array_function__")
    ufunc = lookup.member(cls, "__array_ufunc__")
    return not any(lookup.member(cls, name).is_users for name in hooks) and (not ufunc or ufunc.raw is None)


def is_plain_class(cls: type) -> bool:
    """Whether instances are only their attributes, which can be read without running any code."""
    bases = [base for base in cls.__mro__[:-1] if base not in _TRANSPARENT]
    return cls is types.SimpleNamespace or (
        cls is not object
        and not belongs_to_numpy(cls)
        and not any(map(lookup.is_immutable, bases))
        and not any("__getattribute__" in vars(base) for base in bases)
        and guards.member_of(cls, "__array__") is guards.MISSING
    )
