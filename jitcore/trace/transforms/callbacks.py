"""Leaves the parts of a `custom_vjp` to Python where they cannot be compiled. Each must be a pure function.

What `backward` gives follows from the arguments. What the others give is learnt from a trial, and checked on each call.
"""

from __future__ import annotations

import operator
import warnings
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from jitcore.ir.types import OBJECT, SCALAR_TYPES
from jitcore.ir.values import Value
from jitcore.runtime.calling import abi, guards
from jitcore.runtime.calling.sites import Apply, Constant, Template
from jitcore.trace.boundary import boxing, exits, python_calls
from jitcore.trace.core.callables import Bound, OuterFunction
from jitcore.trace.core.context import current
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Instance, new_dict, new_list
from jitcore.trace.core.values import NUMBER_TYPES, Array, Deferred, Scalar, Traced, class_of
from jitcore.trace.numpy.library_calls.probe import RANDOM_OBJECTS, Samples, Scale
from jitcore.trace.transforms import regions, trees
from jitcore.utils import pytrees

_SCALES = (1, 4, 32)  # of the samples in successive trials. Those that are made up lie between 0 and 1.

Route = tuple[tuple[Hashable, bool], ...]  # into a tree: keys, each with whether it names an attribute


def call(function: Traced, args: Sequence[Traced]) -> Traced:
    boxer, result = boxing.Boxer(), python_calls.Result()
    template, name = _applied(boxer, function, args), _name_of(function)
    form = _form_of(_trial(name, template, boxer))
    value = _expected(result, form, python_calls.RESULT)
    _emit(result, boxer, Apply(_conformed, [template, Constant(form), Constant(f"the result of {name}")]), name)
    return value


def call_backward(backward: Traced, args: Sequence[Traced], inputs: Traced) -> Traced:
    """Gives a tree like `inputs`."""
    boxer, result, places = boxing.Boxer(), python_calls.Result(), dict(_routes(inputs))
    gains: list[Traced] = []
    for k, x in enumerate(places.values()):
        path = guards.Item(python_calls.RESULT, k)
        if isinstance(x, Array):
            gains.append(result.array(path, x.dtype, x.extents, range(x.ndim), packed=True))
        else:
            gains.append(result.number(path, class_of(x)))
    template = Apply(
        _gains, [_applied(boxer, backward, args), Constant(tuple(places)), *map(boxer.box, places.values())]
    )
    _emit(result, boxer, template, _name_of(backward))
    remaining = iter(gains)
    return trees.map_leaves(lambda x: next(remaining) if trees.is_inexact(x) else None, inputs)


def _name_of(function: Traced) -> str:
    while isinstance(function, Bound):
        function = function.function
    return getattr(function.function if isinstance(function, OuterFunction) else function, "__name__", "a function")


def _applied(boxer: boxing.Boxer, function: Traced, args: Sequence[Traced]) -> Template:
    """It gets copies of the arrays, which it may overwrite."""
    keywords: dict[str, Traced] = {}
    given = [
        trees.map_leaves(lambda x: Deferred(np.ndarray, np.copy, x) if isinstance(x, Array) else x, x) for x in args
    ]
    while isinstance(function, Bound):
        given, keywords = [*function.args, *given], function.keywords | keywords
        function = function.function
    template = boxer.apply(operator.call, function, *given, keywords=keywords)
    if any(type(x) in RANDOM_OBJECTS for x in boxer.shown):
        raise Unsupported("a `custom_vjp` function that needs Python and takes a generator", "draw beforehand")
    return template


def _emit(result: python_calls.Result, boxer: boxing.Boxer, template: Template, name: str) -> None:
    exits.flush()  # it may read what the program has assigned
    result.append(boxer, template, name)


def _trial(name: str, template: Template, boxer: boxing.Boxer) -> Any:
    errors = []
    for scale in _SCALES:
        payload = [_sample(x, leaf, scale) for x, leaf in zip(boxer.payload, boxer.leaves, strict=True)]
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                return template.build(*payload)
        except Exception as error:
            errors.append(f"{type(error).__name__}: {error}")
    fix = "let it return something for any numbers, since it is tried on made-up ones while compiling"
    raise Unsupported(f"{name}, and a trial of that raised {errors[0]}", fix)


def _sample(value: Value, leaf: abi.Leaf, scale: int) -> Any:
    """The value in this call, where that is known."""
    samples, value = Samples(Scale(None, None), None), regions.as_passed(value)
    if value.type is OBJECT:
        if (known := next((x for key, x in current().inputs.examples.items() if key is value), None)) is None:
            raise Unsupported("a `custom_vjp` function that is passed an object from another", "pass it arrays")
        return known
    if isinstance(leaf, abi.Array):
        sample = samples.make(Array(value))
    else:
        sample = samples.make(
            Scalar(value, leaf.type if isinstance(leaf, abi.PythonScalar) else value.scalar.dtype.type)
        )
    if np.asarray(sample).dtype.kind in "fc":
        sample *= scale
    return sample


# Forms. One is a tree with an empty array for each array, a zero for each number, and `object` for anything else.


def _form_of(x: Any) -> Any:
    if pytrees.is_container(x):
        return _rebuilt(x, [_form_of(x[key]) for key in _keys(x)])
    if type(x) is np.ndarray and x.dtype in SCALAR_TYPES:
        return np.empty([0] * x.ndim, x.dtype)
    return type(x)() if type(x) in NUMBER_TYPES or x is None else object


def _keys(container: Any) -> list[Any]:
    return list(container if type(container) is dict else range(len(container)))


def _rebuilt(model: Any, items: list[Any]) -> Any:
    if isinstance(model, tuple):
        return tuple.__new__(type(model), items)
    return dict(zip(model, items, strict=True)) if type(model) is dict else items


def _expected(result: python_calls.Result, form: Any, path: guards.Path) -> Traced:
    if pytrees.is_container(form):
        items = _rebuilt(
            form, [_expected(result, form[key], guards.Item(path, k)) for k, key in enumerate(_keys(form))]
        )
        return new_dict(items) if type(items) is dict else new_list(items) if type(items) is list else items
    if isinstance(form, np.ndarray):
        return result.array(path, form.dtype, [None] * form.ndim, range(form.ndim), packed=True)
    return None if form is None else result.object(path, object) if form is object else result.number(path, type(form))


def _routes(tree: Traced, route: Route = ()) -> Iterator[tuple[Route, Traced]]:
    """To each leaf that has a derivative."""
    if trees.is_inexact(tree):
        yield route, tree
    for key, item in (trees.children(tree) or {}).items():
        yield from _routes(item, (*route, (key, isinstance(tree, Instance))))


# At run time


def _conformed(x: Any, form: Any, name: str) -> Any:
    """With lists for containers, and new arrays in C order."""
    if form is object or (form is None and x is None):
        return x
    if pytrees.is_container(form):
        if type(x) is type(form) and _keys(x) == _keys(form):
            return [_conformed(x[key], form[key], f"{name}[{key!r}]") for key in _keys(form)]
    elif form is not None and _fits(x, form):
        return np.array(x, form.dtype, order="C") if isinstance(form, np.ndarray) else type(form)(x)
    raise TypeError(f"{name} must be of one kind in all calls, but it is now {_kind(x)}, and was {_kind(form)}")


def _fits(x: Any, form: Any) -> bool:
    is_numeric = isinstance(x, np.ndarray) or type(x) in NUMBER_TYPES
    return (
        is_numeric and np.ndim(x) == np.ndim(form) and np.can_cast(np.result_type(x), np.result_type(form), "same_kind")
    )


def _kind(x: Any) -> str:
    if isinstance(x, np.ndarray):
        return f"a {x.ndim}-dimensional array of {x.dtype}"
    return f"a {type(x).__name__} of {len(x)} items" if pytrees.is_container(x) else repr(type(x).__name__)


def _gains(given: Any, routes: Sequence[Route], *inputs: Any) -> list[Any]:
    """What `backward` has given for each input."""
    if not isinstance(given, tuple | list):
        raise TypeError(f"the result of `backward` must be a tuple, not {_kind(given)}")
    gains = []
    for route, x in zip(routes, inputs, strict=True):
        gain: Any = given
        name = "the result of `backward`"
        for key, is_attribute in route:
            try:
                gain = None if gain is None else getattr(gain, str(key)) if is_attribute else gain[key]
            except (AttributeError, LookupError, TypeError):
                raise TypeError(f"{name} must have {key!r} in it, as the arguments do") from None
            name += f".{key}" if is_attribute else f"[{key!r}]"
        gain = np.zeros_like(x) if gain is None else gain
        if np.shape(gain) != np.shape(x):
            raise ValueError(f"{name} must have the shape {np.shape(x)}, not {np.shape(gain)}")
        if not _fits(gain, x):
            raise TypeError(f"{name} must be like {_kind(x)}, not {_kind(gain)}")
        gains.append(_conformed(gain, x, name))
    return gains
