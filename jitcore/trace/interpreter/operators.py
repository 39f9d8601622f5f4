"""Python's operators on any traced values: finds whose rules apply, as Python's own dispatch would."""

from __future__ import annotations

import enum
import operator

import numpy as np

from jitcore.ir.types import BOOL
from jitcore.ir.values import TRUE, Value, const
from jitcore.runtime.calling import guards
from jitcore.trace import numbers
from jitcore.trace.boundary import identity
from jitcore.trace.boundary.bulk import sharing
from jitcore.trace.boundary.bulk.groups import Element
from jitcore.trace.boundary.constants import is_guarded_by_identity
from jitcore.trace.control import flow, iteration
from jitcore.trace.core import abstract, lookup
from jitcore.trace.core.callables import Bound, Intrinsic, LocalFunction, Method, OuterFunction
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import evaluate, fail, require, require_machine_number
from jitcore.trace.core.models import Model, visible_class
from jitcore.trace.core.operator_names import COMPARISONS, UFUNCS
from jitcore.trace.core.refusals import describe, refuse, refuse_operator
from jitcore.trace.core.registry import FUNCTIONS, implements
from jitcore.trace.core.slots import Container, DictValue, Instance, ListValue
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import (
    NUMBER_TYPES,
    PYTHON_NUMBERS,
    Array,
    Opaque,
    Scalar,
    Traced,
    Union,
    as_number,
    class_of,
    is_number,
    is_python_number,
    is_static,
    number,
    options_of,
    value_of,
)
from jitcore.trace.core.wrappers import DECLINED, Wrapper, as_arrays
from jitcore.trace.interpreter import overloads
from jitcore.trace.interpreter.descriptors import special_method
from jitcore.trace.numpy.core import arrays, subscripts, versions
from jitcore.trace.numpy.elementwise import error_modes, ufuncs
from jitcore.trace.python import containers, dicts, sequences, strings
from jitcore.trace.python.stdlib import constant_sets

_COMPLEX_OPERATORS = ("add", "sub", "mul", "truediv", "pow", "eq", "ne")
_INEXACT = (float, complex, np.inexact)
_NUMERIC_SEQUENCES = (tuple, list, ListValue, range)
_ALWAYS_TRUE = (Instance, OuterFunction, LocalFunction, Bound, Method, Intrinsic, iteration.Iterator)


@abstract.binary.implementation
def binary(name: str, x: Traced, y: Traced) -> Traced:
    """`name` is as in the `operator` module."""
    with current().operation(UFUNCS[name].__name__):
        if isinstance(x, Union) or isinstance(y, Union):
            if name not in COMPARISONS:
                x, y = _converted(x, y), _converted(y, x)
            return flow.split(x, lambda left: flow.split(y, lambda right: _binary(name, left, right)))
        return _binary(name, x, y)


def _converted(union: Traced, other: Traced) -> Traced:
    """After `total = 0` and `total += x`, all options of `total` would be converted to one type, which is at hand."""
    if not isinstance(union, Union) or not all(isinstance(option, Scalar) for option in union.options):
        return union
    target = class_of(other) if is_number(other) else other.dtype.type if isinstance(other, Array) else None
    same = [option for option in union.options if class_of(option) is target]
    rest = {class_of(option) for option in union.options} - {target}
    if same and NUMBER_TYPES[class_of(same[0])].kind == "f" and rest <= {bool, int, float}:
        return same[0]
    return same[0] if same and target is np.int64 and rest == {int} else union


def _binary(name: str, x: Traced, y: Traced) -> Traced:
    if is_python_number(x) and is_python_number(y) and not (is_static(x) and is_static(y)):
        return numbers.binary(name, x, y)
    if wrappers := [z for z in (x, y) if isinstance(z, Wrapper)]:
        for wrapper in wrappers:
            if (result := wrapper.binary(name, x, y)) is not DECLINED:
                return result
        raise refuse_operator(name, x, y)
    if set in (class_of(x), class_of(y)):
        x, y = constant_sets.snapshot(x), constant_sets.snapshot(y)
    if overloads.applies(name, x, y):
        return overloads.binary(name, x, y, lambda: _built_in_binary(name, x, y))
    return _built_in_binary(name, x, y)


def _built_in_binary(name: str, x: Traced, y: Traced) -> Traced:
    hooks = ["__eq__", *overloads.method_names(name), *(lookup.TEXT_METHODS if name == "mod" else ())]
    if lookup.can_fold((x, y), hooks):
        function = getattr(operator, f"__{name}__")
        folded = error_modes.checked_operator(lambda: evaluate(function, x, y), name, x, y)
        if name == "mul" and isinstance(folded, tuple):
            current().require_few(len(folded), iteration.MAX_UNROLL)
        return arrays.adopt(folded)
    gives_flag = name in ("and", "or", "xor") and not overloads.is_numpy(x)
    if gives_flag and (isinstance(x, enum.Flag) or isinstance(y, enum.Flag)):
        raise refuse_operator(name, x, y)
    x, y = _integer_member(x, y), _integer_member(y, x)
    if class_of(x) is complex and class_of(y) is np.float64 and name in _COMPLEX_OPERATORS:
        y = number(value_of(as_number(y)), float)  # which it is a subclass of, so NumPy is never asked
    if is_python_number(x) and is_python_number(y):
        return _binary(name, x, y)
    numeric = [isinstance(operand, Array) or is_number(operand) for operand in (x, y)]
    if all(numeric) or any(
        (isinstance(a, Array) or (is_number(a) and not is_python_number(a) and name != "mul"))
        and isinstance(b, _NUMERIC_SEQUENCES)
        for a, b in ((x, y), (y, x))
    ):
        return error_modes.checked_operator(lambda: _array_operator(name, x, y), name, x, y)
    has_container = any(isinstance(z, tuple | ListValue | DictValue) for z in (x, y))
    if has_container and (result := containers.binary(name, x, y)) is not None:
        return result
    if (strings.is_text(x) or strings.is_text(y)) and (text := strings.binary(name, x, y)) is not None:
        return text
    if all(is_number(z) or z is None or class_of(z) is str or isinstance(z, tuple | ListValue) for z in (x, y)):
        if name in ("eq", "ne"):
            is_numpy_text = any(map(overloads.is_numpy, (x, y))) and str in map(class_of, (x, y))
            return versions.TEXT_COMPARISON(name == "ne") if is_numpy_text else name == "ne"
        fail(TypeError, f"unsupported operand types for {name}: {describe(x, y)}")
    if name in ("eq", "ne") and all(isinstance(z, OuterFunction | LocalFunction) or _is_inert(z) for z in (x, y)):
        return binary("xor", identical(x, y), name == "ne")
    if (x is None or y is None) and any(numeric):
        if name in ("eq", "ne"):
            answers = arrays.asarray(abstract.call(np.full_like, [y if x is None else x, name == "ne", bool], {}))
            return arrays.operand(answers)
        fail(TypeError, f"unsupported operand types for {name}: {describe(x, y)}")
    raise refuse_operator(name, x, y)


def _is_inert(x: Traced) -> bool:
    """Whether the `==` of `x` declines a function, so that comparing the two falls back to `is`."""
    return x is None or type(x) is str or is_python_number(x)


def _integer_member(x: Traced, other: Traced) -> Traced:
    """NumPy takes an enum's member that is an int for an int64, since it is not exactly an int."""
    if not isinstance(x, enum.Enum) or not isinstance(x, int) or strings.is_text(other):
        return x
    value = int.__index__(x)
    return np.int64(value) if overloads.is_numpy(other) else value


def _array_operator(name: str, x: Traced, y: Traced, **out: Array) -> Traced:
    if name == "pow" and isinstance(x, Array) and class_of(y) in (int, float):
        return _array_power(x, y, _power_shortcuts(x, y), out)
    if is_number(x) and is_number(y) and name in ("mul", "pow"):
        return ufuncs.scalar_operator(UFUNCS[name], x, y)
    return abstract.call(UFUNCS[name], [x, y], out)


def _power_shortcuts(x: Array, y: Traced) -> list[tuple[float, np.ufunc]]:
    """For some exponents, `**` calls another ufunc. That shows in a mask's dtype and in complex special values."""
    is_int, kind = class_of(y) is int, x.dtype.kind
    like_int = is_int or versions.POWER_TAKES_FLOATS_FOR_INTS
    shortcuts = [
        (2, np.square, (like_int and kind in "bc") or type(y) is int),
        (-1, np.reciprocal, like_int and kind == "c"),
        (0.5, np.sqrt, not is_int and kind == "c"),
    ]
    return [(exponent, ufunc) for exponent, ufunc, applies in shortcuts if applies]


def _array_power(x: Array, y: Traced, shortcuts: list[tuple[float, np.ufunc]], out: dict[str, Array]) -> Traced:
    if not shortcuts:
        return abstract.call(np.power, [x, y], out)
    (exponent, ufunc), *rest = shortcuts
    return flow.branch(
        equal(y, exponent), lambda: abstract.call(ufunc, [x], out), lambda: _array_power(x, y, rest, out)
    )


def in_place(name: str, x: Traced, y: Traced) -> Traced:
    """`x <op>= y`, which gives the value to assign to `x`."""
    with current().operation(UFUNCS[name].__name__):
        if isinstance(x, Union) and not all(map(is_number, x.options)):
            return flow.split(x, lambda option: in_place(name, option, y))
        if isinstance(x, Array):
            flow.split(y, lambda option: _array_operator(name, x, option, out=x))
            return x
        if isinstance(x, ListValue) and name in ("add", "mul"):
            return flow.split(y, lambda option: _list_in_place(name, x, option))
        if (special := special_method(x, f"__i{name}__")) is not None:
            return flow.or_else(abstract.call(special, [y], {}), lambda: binary(name, x, y), DECLINED)
        return binary(name, x, y)


def _list_in_place(name: str, x: ListValue, y: Traced) -> Traced:
    """A list is changed only if the right operand has no arithmetic to offer: `items += array` gives an array."""

    def change() -> Traced:
        if name == "add":
            containers.extend(x, y)
        else:
            containers.replace(x, sequences.to_list(binary(name, x, y)))
        return x

    if isinstance(y, Array) or (name == "add" and overloads.is_numpy(y)):
        return binary(name, x, y)
    if (reflected := special_method(y, f"__r{name}__") if not _is_model(y) else None) is not None:
        return flow.or_else(abstract.call(reflected, [x], {}), change, DECLINED)
    return change()


def _is_model(x: Traced) -> bool:
    return issubclass(class_of(x), Model)


@abstract.unary.implementation
def unary(name: str, x: Traced) -> Traced:
    with current().operation(UFUNCS[name].__name__):
        if isinstance(x, Union):
            return flow.split(x, lambda option: unary(name, option))
        if (special := special_method(x, f"__{name}__")) is not None:
            return abstract.call(special, [], {})
        if is_static(x):
            return lookup.fold(getattr(operator, name), x)
        if isinstance(x, Scalar) and x.cls in PYTHON_NUMBERS:
            return numbers.unary(name, x)
        if isinstance(x, Array | Scalar):
            return abstract.call(UFUNCS[name], [x], {})
        raise refuse_operator(name, x)


@abstract.truth.implementation
def truth(x: Traced) -> Value:
    """`bool(x)`."""
    if isinstance(x, Scalar):
        return builder().cast(x.value, BOOL)
    if isinstance(x, Union):
        return truth(flow.split(x, lambda option: number(truth(option), bool)))
    if isinstance(x, Array):
        message = "The truth value of an array with {} elements is ambiguous. Use a.any() or a.all()"
        size = arrays.size_of(x)
        require(builder().apply("equal", size, 1), ValueError, message, size)
        return truth(arrays.only_element(x))
    if (special := special_method(x, "__bool__")) is not None:
        return truth(abstract.call(special, [], {}))
    if not lookup.member(class_of(x), "__bool__") and special_method(x, "__len__") is not None:
        return truth(sequences.length(x))
    if isinstance(x, tuple) or is_static(x):
        return const(evaluate(bool, x), BOOL)
    if isinstance(x, ListValue | DictValue | iteration.Range | sequences.DictView) or strings.is_text(x):
        return truth(sequences.length(x))
    if isinstance(x, _ALWAYS_TRUE) or class_of(x) in (np.random.Generator, np.random.RandomState):
        return TRUE
    raise refuse("the truth value of", x)


def identical(x: Traced, y: Traced) -> Traced:
    """`x is y`."""
    if isinstance(x, Union) or isinstance(y, Union):
        return flow.split(x, lambda left: flow.split(y, lambda right: identical(left, right)))
    inputs, cls = current().inputs, visible_class(class_of(x))
    if cls is not visible_class(class_of(y)):
        return False
    if cls in (bool, np.bool_):  # each has two instances
        return number(equal(x, y), bool)
    if is_static((x, y)):
        by_value = not is_guarded_by_identity(x) and guards.alike(x, y)
        return inputs.same_constant(x, y) if by_value else x is y
    if x is y:
        return True
    if cls is int and all(is_static(z) or (isinstance(z, Scalar) and z.value in inputs.fixable) for z in (x, y)):
        static_value((x, y), "an int whose identity is tested")  # such as a default that stands for a missing argument
    if isinstance(x, Container) and isinstance(y, Container) and any(isinstance(z, Element) for z in (x, y)):
        return sharing.identical(x, y)
    if isinstance(x, Container) and isinstance(y, Container):
        if x.path is None and y.path is None:
            return number(identity.identical(x, y), bool)
        return False if x.path is None or y.path is None else inputs.same_object(False, x.path, y.path)
    if isinstance(x, OuterFunction) and isinstance(y, OuterFunction):
        (f, a), (g, b) = (inputs.wrappers.get(z, (z.function, z.path)) for z in (x, y))
        return inputs.same_object(f is g, a, b)
    if isinstance(x, Array | Opaque) and isinstance(y, Array | Opaque):
        left, right = inputs.path_of(x), inputs.path_of(y)
        if left and right:
            first, second = (inputs.examples[z.value.variables()[0]] for z in (x, y))
            return inputs.same_object(first is second, left, right)
    raise refuse("`is` between", x, y)


implements(operator.is_, raw=True)(lambda x, y, /: identical(x, y))
implements(operator.is_not, raw=True)(lambda x, y, /: binary("xor", identical(x, y), True))
implements(operator.contains, raw=True)(lambda container, item, /: contains(container, item))


def contains(container: Traced, item: Traced) -> Traced:
    """`item in container`."""
    if isinstance(container, Union):
        return flow.split(container, lambda option: contains(option, item))
    container = constant_sets.snapshot(container) if is_static(item) else container
    if (special := special_method(container, "__contains__")) is not None:
        return number(truth(abstract.call(special, [item], {})), bool)
    if lookup.can_fold((container, item), ["__eq__", "__hash__"]):
        return lookup.fold(operator.contains, container, item)
    if isinstance(container, Array):
        return number(truth(abstract.call(np.any, [binary("eq", container, item)], {})), bool)
    if isinstance(container, range) and class_of(item) is int and container.step == 1:
        return binary("and", binary("ge", item, container.start), binary("lt", item, container.stop))
    if strings.is_text(container) or class_of(container) is set:
        return strings.contains(container, item)
    if isinstance(container, DictValue):
        return dicts.has_key(container, item)
    if isinstance(container, enum.EnumMeta | enum.Flag) or (isinstance(container, frozenset) and not is_key(item)):
        raise refuse("`in` on", item, container)
    if isinstance(container, sequences.DictView) and container.name == "keys":
        return dicts.has_key(container.of, item)
    return iteration.exists(container, lambda candidate: is_match(candidate, item))


def is_key(x: Traced) -> bool:
    """Whether the hash of `x` agrees with its `==`, so that a set can be searched by comparing its items."""
    if isinstance(x, Union | tuple):
        return not lookup.overrides(x, ["__hash__"]) and all(map(is_key, x.options if isinstance(x, Union) else x))
    return is_number(x) or strings.is_text(x) or (lookup.can_fold(x, ["__eq__", "__hash__"]) and type(x) is not slice)


@abstract.equal.implementation
def equal(x: Traced, y: Traced) -> Value:
    """As containers compare their items: an object is equal to itself, whatever its `==` says."""
    is_same = x is y or (isinstance(x, Instance) and isinstance(y, Instance) and identical(x, y))
    return truth(flow.branch(truth(is_same), lambda: True, lambda: number(truth(binary("eq", x, y)), bool)))


@abstract.is_match.implementation
def is_match(candidate: Traced, item: Traced) -> Value:
    """Arrays and NaNs match only by identity, which a traced value loses on its way through a list."""
    pair = candidate, item
    if candidate is not item:
        if all(any(isinstance(option, Array) for option in options_of(x)) for x in pair):
            raise refuse("a search of a container for", item)
        may_be_nans = all(any(issubclass(class_of(option), _INEXACT) for option in options_of(x)) for x in pair)
        if may_be_nans and any(isinstance(x, Union) for x in pair):
            return truth(flow.split_all(pair, lambda *options: number(is_match(*options), bool)))
        if may_be_nans and class_of(candidate) is class_of(item):
            are_nan = builder().all(builder().apply("isnan", value_of(x)) for x in pair if is_number(x))
            require_machine_number(builder().apply("logical_not", are_nan), "Python finds a NaN by its identity")
    return equal(*pair)


@abstract.get_item.implementation
def get_item(x: Traced, key: Traced) -> Traced:
    with current().operation("getitem"):
        return flow.split(x, lambda option: flow.split_all([key], lambda k: _get_item(option, k)))


def _get_item(x: Traced, key: Traced) -> Traced:
    if isinstance(x, Array):
        return subscripts.get_item(x, as_arrays(key))
    if id(x) in FUNCTIONS and not callable(x):  # np.mgrid and its like
        return abstract.call(x, [key], {})
    if (special := special_method(x, "__getitem__")) is not None:
        return abstract.call(special, [key], {})
    if isinstance(x, tuple | ListValue | DictValue | iteration.Range | range | enum.EnumMeta) or strings.is_text(x):
        return containers.get_item(x, key)
    if is_number(x) and not is_python_number(x):
        return subscripts.get_item(arrays.asarray(x), key)
    if x is None or is_number(x):
        fail(TypeError, f"{describe(x)} object is not subscriptable")
    if isinstance(x, type) and lookup.is_immutable(x) and is_static(key):  # an annotation, as in `cast(list[int], y)`
        return lookup.fold(operator.getitem, x, key)
    if id(x) == id(np.s_):
        return key
    raise refuse("indexing", x)


@abstract.set_item.implementation
def set_item(x: Traced, key: Traced, value: Traced) -> None:
    with current().operation("setitem"):
        if isinstance(x, Union):
            flow.split(x, lambda option: set_item(option, key, value))
        elif isinstance(x, Array):
            flow.split_all(
                [key, abstract.plain(value)], lambda k, v: subscripts.set_item(x, as_arrays(k), as_arrays(v))
            )
            error_modes.check_store(x.dtype, value)
        elif isinstance(x, ListValue | DictValue):
            flow.split_all([key], lambda k: containers.set_item(x, k, value))
        elif (special := special_method(x, "__setitem__")) is not None:
            abstract.call(special, [key, value], {})
        elif x is None or is_number(x) or isinstance(x, tuple | str):
            fail(TypeError, f"{describe(x)} object does not support item assignment")
        else:
            raise refuse("assigning to an item of", x)
