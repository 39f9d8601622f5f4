"""Recognises the sites that draw one number or an array of them, and describes their arguments to a sampler."""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jitcore.runtime import entry
from jitcore.runtime.calling import abi, guards, library_helpers, sites
from jitcore.runtime.calling.sites import Apply, Constant, Payload, SiteInfo, Template
from jitcore.runtime.random.distributions import BY_EXTENTS, DISTRIBUTIONS, by_name
from jitcore.runtime.random.samplers import MOST_AXES, Argument, Draw, sampler

_REALS = (abi.PythonScalar(float), abi.NumpyScalar(np.dtype(np.float64)))
_INTEGERS = (abi.PythonScalar(int), abi.NumpyScalar(np.dtype(np.int64)))
_GLOBAL_GENERATORS: dict[object, object] = {
    library_helpers.call_global_random: np.random.mtrand._rand,
    library_helpers.call_python_random: random._inst,
}


def native_draw(site: SiteInfo) -> entry.NativeCall | None:
    match site.template, site.guards:
        case Apply() as call, [guards.Read(_, leaf, 0)] if leaf in _REALS + _INTEGERS:
            return _native_call(call, site.leaves, None)
        case Apply(outer, [Apply() as call, _]), [guards.Read(_, abi.Array(dtype, rank), 0), *_]:
            is_plain = outer is library_helpers.packed and dtype in (np.float64, np.int64) and 0 < rank <= MOST_AXES
            return _native_call(call, site.leaves, dtype) if is_plain else None
    return None


def _native_call(call: Apply, leaves: Sequence[abi.Leaf], dtype: np.dtype[Any] | None) -> entry.NativeCall | None:
    """`dtype` is that of the result, if it is an array."""
    match call.args:
        case [Constant(str(method)), Payload(0), *args] if call.function is library_helpers.call_method:
            generator, is_draw = None, leaves[0] == abi.Object()
        case [Constant(str(method)), *args] if method in DISTRIBUTIONS:
            is_draw = (generator := _GLOBAL_GENERATORS.get(call.function)) is not None
        case _:
            return None
    if not (is_draw and method in DISTRIBUTIONS) or (bound := _bind(method, args, call.keywords)) is None:
        return None
    given, shape = bound
    arguments = _arguments(given, [parameter.is_integer for parameter in DISTRIBUTIONS[method].parameters], leaves)
    extents = _arguments(shape, [True] * len(shape), leaves)
    if arguments is None or extents is None or bool(extents) != (dtype is not None) or not (code := sampler(method)):
        return None
    return entry.NativeCall(code, bytes(Draw.of(generator, arguments, dtype, extents)))


def _bind(
    method: str, args: Sequence[Template], keywords: Mapping[str, Template]
) -> tuple[Sequence[Template], Sequence[Template]] | None:
    """What the call gives each parameter, and the extents that it asks for."""
    parameters = DISTRIBUTIONS[method].parameters
    if method in BY_EXTENTS:
        return None if keywords else ((), args)
    if (given := by_name([*(parameter.name for parameter in parameters), "size"], args, keywords)) is None:
        return None
    extents = _items(given.pop("size")) if "size" in given else ()
    if given.keys() == {"low"} and parameters[0].is_integer:
        given = {"low": Constant(0), "high": given["low"]}  # as for `range`
    return [given.get(parameter.name, Constant(parameter.default)) for parameter in parameters], extents


def _items(size: Template) -> Sequence[Template]:
    match size:
        case Apply(sites.make_tuple | sites.make_list, items):
            return items
        case Constant(tuple(values)):
            return [*map(Constant, values)]
    return [size]


def _arguments(
    given: Sequence[Template], need_integers: Sequence[bool], leaves: Sequence[abi.Leaf]
) -> list[Argument] | None:
    found = []
    for template, needs_integer in zip(given, need_integers, strict=True):
        if (argument := _argument(template, leaves)) is None or (needs_integer and not argument.is_integer):
            return None
        found.append(argument)
    return found


def _argument(given: Template, leaves: Sequence[abi.Leaf]) -> Argument | None:
    match given:
        case Payload(position) if leaves[position] in _REALS + _INTEGERS:
            return Argument(sum(leaf.words for leaf in leaves[:position]), 0, leaves[position] in _INTEGERS)
        case Constant(value) if type(value) in (float, np.float64):
            return Argument.of(float(value))
        case Constant(value) if type(value) in (int, np.int64) and abs(int(value)) < 2**63:
            return Argument.of(int(value))
    return None
