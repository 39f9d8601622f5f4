"""Binary operators on objects of the user's classes: whose method Python asks, and in which order."""

from __future__ import annotations

import enum
import operator
import types
from collections.abc import Callable

from jitcore.trace.control import flow
from jitcore.trace.core import abstract, lookup
from jitcore.trace.core.errors import fail
from jitcore.trace.core.models import Model
from jitcore.trace.core.operator_names import COMPARISONS, UFUNCS
from jitcore.trace.core.refusals import describe, refuse, refuse_operator
from jitcore.trace.core.slots import Instance
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import Array, Deferred, Opaque, Traced, class_of, is_number, is_python_number
from jitcore.trace.core.wrappers import DECLINED
from jitcore.trace.python import strings

_SEQUENCES = (tuple, list, str, bytes)
_WIDENING = (int, float, complex)  # the methods of each accept those before it
_SCALAR_PRIORITY = -1_000_000.0  # NumPy's for its scalars, and for objects that state none


def method_names(name: str) -> tuple[str, str]:
    """The method of the left operand, and that of the right."""
    return f"__{name}__", f"__{COMPARISONS.get(name, f'r{name}')}__"


def applies(name: str, x: Traced, y: Traced) -> bool:
    """Whether the operator may be anything but the built-in one."""
    if isinstance(x, Instance) or isinstance(y, Instance):
        return True
    return any(abstract.special_method(z, method) is not None for z in (x, y) for method in method_names(name))


def is_numpy(x: Traced) -> bool:
    return isinstance(x, Array) or (is_number(x) and not is_python_number(x))


def binary(name: str, x: Traced, y: Traced, built_in: Callable[[], Traced]) -> Traced:
    """`built_in` applies the operator as the built-in bases of the operands do."""
    if any(isinstance(z, Opaque | Deferred) and not strings.is_text(z) for z in (x, y)):
        raise refuse_operator(name, x, y)
    forward, reflected = method_names(name)
    turns = [(x, y, forward)]
    if name in COMPARISONS or class_of(x) is not class_of(y):
        turns.insert(0 if _has_priority(name, x, y) else 1, (y, x, reflected))

    def take(k: int) -> Traced:
        if k == len(turns):
            return _unhandled(name, x, y)
        this, other, method = turns[k]
        if isinstance(this, Instance) or abstract.special_method(this, method) is not None:
            return flow.or_else(_ask(this, method, other), lambda: take(k + 1), DECLINED)
        if isinstance(other, Instance) and issubclass(other.cls, Model):
            raise refuse_operator(name, x, y)
        if is_numpy(this):
            if this is x and _numpy_defers(name, x, y):
                return take(k + 1)
            return _in_numpy(name, x, y, built_in)
        return built_in() if _accepts(name, this, other) else take(k + 1)

    return take(0)


def _has_priority(name: str, x: Traced, y: Traced) -> bool:
    """A subclass on the right goes first: for arithmetic, only if its method is not just inherited from the left."""
    left, right = class_of(x), class_of(y)
    if left is right or left not in lookup.mro(right):
        return False
    if name in COMPARISONS:
        return True
    inherited, own = (lookup.member(cls, method_names(name)[1]) for cls in (left, right))
    for found in (inherited, own):
        found.pin()
    return own.raw is not inherited.raw


def _ask(this: Traced, method: str, other: Traced) -> Traced:
    if (special := abstract.special_method(this, method)) is not None:
        return abstract.call(special, [other], {})
    if method == "__eq__":
        if class_of(this) is class_of(other) is types.SimpleNamespace:  # which compare their attributes
            raise refuse_operator("eq", this, other)
        return flow.branch(abstract.truth(_identical(this, other)), lambda: True, lambda: DECLINED)
    if method != "__ne__":
        return DECLINED
    equal = _ask(this, "__eq__", other)  # `object.__ne__` inverts it
    return flow.split(equal, lambda z: z if z is NotImplemented else abstract.call(operator.not_, [z], {}))


def _identical(x: Traced, y: Traced) -> Traced:
    return abstract.call(operator.is_, [x, y], {})


def base(x: Traced) -> type:
    """The class whose methods `x` has where the user has given it none."""
    return next(filter(lookup.is_immutable, class_of(x).__mro__))


def _accepts(name: str, this: Traced, other: Traced) -> bool:
    """Whether a built-in method takes the other operand. Sequences are joined and repeated only as a last resort."""
    mine, theirs = (int if cls is bool else cls for cls in (base(this), base(other)))
    if name == "mod" and mine in (str, bytes):
        return True
    if mine in _SEQUENCES and name in ("add", "mul") and lookup.overrides(this, method_names(name)):
        # Overriding one of the pair makes the other take its turn too, and that raises where it should decline.
        if theirs is not (mine if name == "add" else int):
            raise refuse_operator(name, this, other)
        return True
    if mine in _WIDENING and theirs in _WIDENING:
        return _WIDENING.index(theirs) <= _WIDENING.index(mine)
    if isinstance(this, enum.Flag) and name in ("and", "or", "xor"):
        return class_of(this) is class_of(other)
    return mine is theirs and mine not in (object, type) and (name in COMPARISONS or mine not in _SEQUENCES)


def _unhandled(name: str, x: Traced, y: Traced) -> Traced:
    is_open = any(issubclass(class_of(z), Model) for z in (x, y))
    if is_open or (name in ("add", "mul") and any(base(z) in _SEQUENCES for z in (x, y))):
        raise refuse_operator(name, x, y)
    if name in ("eq", "ne"):
        return abstract.call(operator.is_ if name == "eq" else operator.is_not, [x, y], {})
    fail(TypeError, f"unsupported operand types for {name}: {describe(x, y)}")


def _numpy_defers(name: str, x: Traced, y: Traced) -> bool:
    """Whether the method of an array or a NumPy scalar leaves the operator to the right operand, as NEP 13 says."""
    if name == "matmul" and not isinstance(x, Array):
        return True
    if ufunc := lookup.special(y, "__array_ufunc__"):
        return ufunc.raw is None
    priority = static_value(abstract.get_attribute(y, "__array_priority__", _SCALAR_PRIORITY), "`__array_priority__`")
    if not isinstance(priority, int | float):
        raise refuse("an `__array_priority__` of class", priority)
    return priority > (0.0 if isinstance(x, Array) else _SCALAR_PRIORITY)


def _in_numpy(name: str, x: Traced, y: Traced, built_in: Callable[[], Traced]) -> Traced:
    """NumPy makes an array of the other operand. Where that holds just the object, a scalar meets it as Python's."""
    if isinstance(x, tuple) or isinstance(y, tuple):
        return abstract.call(UFUNCS[name], [x, y], {})
    if base(x) in _WIDENING or base(y) in _WIDENING:
        return built_in()
    if is_number(x) and base(y) is object and not _is_array_like(y):
        return abstract.binary(name, abstract.call(abstract.get_attribute(x, "item"), [], {}), y)
    raise refuse_operator(name, x, y)


def _is_array_like(x: Traced) -> bool:
    if lookup.special(x, "__array_ufunc__") or lookup.special(x, "__buffer__"):
        return True
    if lookup.special(x, "__getitem__") and lookup.special(x, "__len__"):
        return True
    interfaces = ("__array__", "__array_interface__", "__array_struct__")
    return any(abstract.call(hasattr, [x, name], {}) is not False for name in interfaces)
