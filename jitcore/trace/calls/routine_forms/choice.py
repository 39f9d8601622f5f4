"""Chooses the form of a call, once that is spelled in the plainest way."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jitcore.ir.values import product
from jitcore.trace.calls.routine_forms import bits, fourier, linalg, order, quantiles
from jitcore.trace.calls.routine_forms.original import Form, Original, expect, have_one_shape, on_gpu
from jitcore.trace.control import flow
from jitcore.trace.core.context import current
from jitcore.trace.core.values import Array, Keywords, Traced, is_number
from jitcore.trace.core.wrappers import wrappers_in
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.elementwise import error_modes
from jitcore.trace.numpy.library_calls import shape_rules
from jitcore.trace.numpy.random.arguments import is_few

_FEWEST = 4096  # elements

_FORMS: Mapping[str, Form] = {**order.FORMS, **quantiles.FORMS, **fourier.FORMS, **linalg.FORMS, **bits.FORMS}
_FILL_OUT = {*quantiles.FORMS, *(name for name in shape_rules.names() if name.startswith("fft."))}
# These choose among LAPACK's algorithms, none of which a GPU runs.
_DRIVERS = {"driver": ("ev", "evd", "evr", "evx"), "lapack_driver": ("gesvd",)}


def call(
    name: str | None,
    function: Callable[..., Any],
    library_call: Callable[[Sequence[Traced], Keywords], Traced],
    args: Sequence[Traced],
    keywords: Keywords,
) -> Traced:
    if name is None or not (name in _FORMS or name in shape_rules.names()):
        return library_call(args, keywords)
    original = Original(name, function, library_call, args, keywords)
    if any(wrappers_in([*args, *keywords.values()])) or error_modes.are_trapped():
        return original.leave()
    required, optional = _plainest(original)
    if len(required) != len(args) or optional.keys() != keywords.keys():
        return original.with_arguments(*required, **optional)
    form = _into_out if "out" in keywords and name in _FILL_OUT else _FORMS.get(name)
    leave = fourier.left_to_scipy if name in fourier.TRIGONOMETRIC else Original.leave
    if form is None or not (on_gpu() or (name in order.FOR_A_CPU_TOO and _is_much_work(args))):
        return leave(original)
    return flow.first_that_compiles(lambda: original.restate(form, args, keywords), lambda _: leave(original))


def _is_much_work(args: Sequence[Traced]) -> bool:
    """Enough to pay for compiling a form."""
    return current().loop_depth > 0 or any(
        isinstance(x, Array) and not is_few(product(x.extents), _FEWEST) for x in args
    )


def _plainest(original: Original) -> tuple[Sequence[Traced], Keywords]:
    """The required arguments by position, and by name those of the others that make a difference."""
    if original.name.startswith("ndarray."):  # older versions of NumPy give methods no signature
        return original.args, original.keywords
    try:
        bound = inspect.signature(original.function).bind(*original.args, **original.keywords)
    except (TypeError, ValueError):
        return original.args, original.keywords
    required, optional = list[Traced](), dict[str, Traced]()
    for key, x in bound.arguments.items():
        parameter = bound.signature.parameters[key]
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            return original.args, original.keywords
        if parameter.default is parameter.empty:
            required.append(x)
        elif not _makes_no_difference(parameter, x):
            optional[key] = x
    return required, optional


def _makes_no_difference(parameter: inspect.Parameter, x: Traced) -> bool:
    if x is parameter.default or (
        isinstance(x, int | str) and type(x) is type(parameter.default) and x == parameter.default
    ):
        return True
    is_permission = parameter.name.startswith("overwrite_") and is_number(x)  # the library need not use it
    return on_gpu() and (is_permission or (isinstance(x, str) and x in _DRIVERS.get(parameter.name, ())))


def _into_out(original: Original, /, *args: Traced, out: Traced, **keywords: Traced) -> Traced:
    expect("s" not in keywords)  # NumPy then writes steps of other shapes to `out`
    target, result = arrays.as_ndarray(out), arrays.as_ndarray(original.with_arguments(*args, **keywords))
    expect(target.dtype == result.dtype and not target.readonly)

    def fill() -> Array:
        arrays.assign(target, result)
        return target

    return original.unless(have_one_shape(target.extents, result.extents), fill)
