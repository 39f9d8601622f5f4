"""Forms of Fourier transforms: lengths and axes in any spelling, Hermitian signals, and cosine and sine transforms."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence

import numpy as np

from jitcore.ir.values import Value
from jitcore.trace.calls.routine_forms import trigonometric
from jitcore.trace.calls.routine_forms.original import Form, Original, expect, from_source, has_elements
from jitcore.trace.control import flow
from jitcore.trace.core import abstract
from jitcore.trace.core.context import builder
from jitcore.trace.core.values import Array, Traced, is_integer, number
from jitcore.trace.numpy.core import arrays, options
from jitcore.trace.numpy.library_calls import library, shape_rules

_OPPOSITE = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def _norm(norm: Traced) -> str:
    return "backward" if norm is None else options.as_choice(norm, "norm", _OPPOSITE)


def _axes_and_lengths(x: Array, s: Traced, axes: Traced) -> tuple[tuple[int, ...], list[Value]]:
    """As SciPy reads them. A length of -1 stands for the array's own."""
    b, given = builder(), None if s is None else arrays.as_items(s)
    last = range(x.ndim - len(given or x.extents), x.ndim)
    named = last if axes is None else [options.as_int(k, "axes") for k in arrays.as_items(axes)]
    expect(named and last.start >= 0 and all(-x.ndim <= k < x.ndim for k in named))
    chosen = tuple(k % x.ndim for k in named)
    expect(len(set(chosen)) == len(chosen))
    if given is None:
        return chosen, [x.extents[k] for k in chosen]
    expect(len(given) == len(chosen) and all(map(is_integer, given)))
    lengths = zip(chosen, map(arrays.as_index, given), strict=True)
    return chosen, [b.select(b.apply("equal", n, -1), x.extents[k], n) for k, n in lengths]


def _are_at_least(least: int, lengths: Sequence[Value]) -> Value:
    return builder().all(builder().apply("greater_equal", n, least) for n in lengths)


def _along_several(original: Original, a: Traced, s: Traced = None, **keywords: Traced) -> Traced:
    """Spells out the lengths and axes for the shape rule."""
    x, axes = arrays.as_ndarray(a), keywords.get("axes", (-2, -1) if original.name.endswith("2") else None)
    if original.name.startswith("fft."):  # NumPy takes no lone numbers, and warns of lengths without axes
        expect(not (is_integer(s) or is_integer(axes)) and (s is None or axes is not None))
    chosen, lengths = _axes_and_lengths(x, s, axes)

    def restated() -> Traced:
        spelled = {} if s is None else {"s": tuple(number(arrays.as_extent(number(n, int)), int) for n in lengths)}
        return library.call(original.function, [x], keywords | spelled | {"axes": chosen})

    if s is None:  # a real result then has twice one less than the terms, which must leave some
        lengths[-1] -= "irfft" in original.name
    return original.unless(_are_at_least(1, lengths), restated)


def _hermitian(original: Original, x: Traced, norm: Traced = None, **keywords: Traced) -> Traced:
    """SciPy's. The spectrum of a Hermitian signal is real, as is the signal of a Hermitian spectrum."""
    name, signal = original.name.rpartition(".")[2], arrays.as_ndarray(x)
    is_inverse, keywords = name.startswith("i"), keywords | {"norm": _OPPOSITE[_norm(norm)]}
    real = getattr(sys.modules["scipy.fft"], name.replace("ih", "r").replace("h", "ir"))
    result = abstract.call(real, [signal if is_inverse else _conjugate(signal)], keywords)
    return _conjugate(arrays.as_ndarray(result)) if is_inverse else result


def _conjugate(x: Array) -> Traced:
    return abstract.call(np.conjugate, [x], {}) if x.dtype.kind == "c" else x


def _trigonometric(
    original: Original,
    x: Traced,
    type: Traced = 2,
    s: Traced = None,
    axes: Traced = None,
    norm: Traced = None,
    workers: Traced = None,
    orthogonalize: Traced = None,
) -> Traced:
    name, signal = original.name.rpartition(".")[2], arrays.as_ndarray(x)
    kind, scaling, is_inverse = options.as_int(type, "type"), _norm(norm), name.startswith("i")
    expect(kind in (1, 2, 3, 4) and (orthogonalize is None or signal.dtype.kind != "c"))
    shape_rules.check_workers(workers)
    transform = trigonometric.Transform(
        is_sine="dst" in name,
        type=5 - kind if is_inverse and kind in (2, 3) else kind,
        norm=_OPPOSITE[scaling] if is_inverse else scaling,
        is_orthogonal=scaling == "ortho" if orthogonalize is None else options.as_flag(orthogonalize, "orthogonalize"),
    )
    chosen, lengths = _axes_and_lengths(signal, s, axes)

    def restated() -> Traced:
        sides = [arrays.as_extent(number(n, int)) for n in lengths]
        along = dict(zip(chosen, sides, strict=True))
        return arrays.copy(transform.of(signal, along), order=_trigonometric_order(signal, along))

    is_valid = [has_elements(signal), _are_at_least(transform.fewest, lengths)]
    return original.unless(builder().all(is_valid), restated)


def _trigonometric_order(x: Array, lengths: Mapping[int, Value]) -> Sequence[int]:
    """SciPy's result is in C order, unless it is written over a converted copy that needed no padding."""
    facts, c_order = builder().facts, list(range(x.ndim))
    is_padded = any(facts.at_most(x.extents[k] + 1, n) for k, n in lengths.items())
    if x.dtype.char in "fd" or is_padded or list(x.type.order) == c_order:
        return c_order
    expect(all(facts.at_most(n, x.extents[k]) for k, n in lengths.items()))
    return x.type.order


def left_to_scipy(original: Original) -> Traced:
    """A cosine or sine transform as a library call. No probe can tell whether padding will put it in C order."""
    result, x = original.leave(), original.args[0] if original.args else None
    is_resized = {"n", "s"} & original.keywords.keys() and "overwrite_x" not in original.keywords
    if not (is_resized and isinstance(x, Array) and isinstance(result, Array)):
        return result
    b, c_order = builder(), range(x.ndim)
    if x.dtype.char in "fd" or list(x.type.order) == list(c_order):
        return result
    fits = b.all(b.apply("less_equal", n, m) for n, m in zip(result.extents, x.extents, strict=True))
    return flow.branch(
        fits, lambda: arrays.copy(result, order=x.type.order), lambda: arrays.copy(result, order=c_order)
    )


def _trigonometric_along_one(
    original: Original, x: Traced, n: Traced = None, axis: Traced = -1, **keywords: Traced
) -> Traced:
    expect(n is None or is_integer(n))
    is_valid = _are_at_least(1, [] if n is None else [arrays.as_index(n)])  # -1 is no length here
    keywords |= {"s": n, "axes": options.as_int(axis, "axis")}
    return original.unless(is_valid, lambda: original.restate(_trigonometric, [x], keywords))


def _as_in_numpy(original: Original, /, *args: Traced, **keywords: Traced) -> Traced:
    return abstract.call(getattr(np.fft, original.name.rpartition(".")[2]), args, keywords)


TRIGONOMETRIC = {f"scipy.fft.{name}{suffix}" for name in ("dct", "idct", "dst", "idst") for suffix in ("", "n")}
_SEVERAL = [name + suffix for name in ("fft", "ifft", "rfft", "irfft") for suffix in "2n"]
FORMS: Mapping[str, Form] = {
    **{f"{module}.{name}": _along_several for module in ("fft", "scipy.fft") for name in _SEVERAL},
    **dict.fromkeys(("fft.hfft", "fft.ihfft"), from_source),
    **{f"scipy.fft.{name}{suffix}": _hermitian for name in ("hfft", "ihfft") for suffix in ("", "2", "n")},
    **{f"scipy.fft.{name}": _trigonometric_along_one for name in ("dct", "idct", "dst", "idst")},
    **{f"scipy.fft.{name}": _trigonometric for name in ("dctn", "idctn", "dstn", "idstn")},
    **{f"scipy.fft.{name}": _as_in_numpy for name in ("fftshift", "ifftshift", "fftfreq", "rfftfreq")},
}
