"""Forms of the routines that pack bits into bytes, and take them out."""

from __future__ import annotations

import functools
from collections.abc import Mapping

import numpy as np

from jitcore.ir.terms import Term
from jitcore.ir.types import I64
from jitcore.ir.values import Value
from jitcore.trace.calls.routine_forms.original import Form, Original, expect
from jitcore.trace.core.context import builder
from jitcore.trace.core.values import Array, Traced
from jitcore.trace.numpy.core import arrays, options
from jitcore.trace.numpy.shape import reshape

_BYTE = 8


def _along(a: Traced, axis: Traced) -> tuple[Array, int]:
    x = arrays.as_ndarray(a)
    expect(x.ndim)
    return (reshape.flattened(x), 0) if axis is None else (x, arrays.as_axis(axis, x.ndim))


def _is_big(bitorder: Traced) -> bool:
    return options.as_choice(bitorder, "bitorder", ["big", "little"]) == "big"


def _pack(original: Original, a: Traced, /, axis: Traced = None, bitorder: Traced = "big") -> Traced:
    b, (x, k), is_big = builder(), _along(a, axis), _is_big(bitorder)
    expect(x.dtype.kind in "biu")
    n = x.extents[k]

    def bit(at: tuple[Value, ...], place: int) -> Term:
        i = Term(b, at[k] * _BYTE + place)
        item = Term(b, arrays.load(x, [*at[:k], i.minimum(n - 1).value, *at[k + 1 :]]))
        return (item.not_equal(0) & (i < Term(b, n))).cast(I64) * (1 << (_BYTE - 1 - place if is_big else place))

    def byte(*at: Value) -> Value:
        return functools.reduce(Term.__or__, (bit(at, place) for place in range(_BYTE))).value

    extents = [*x.extents[:k], b.ceil_divide(n, _BYTE), *x.extents[k + 1 :]]
    return original.laid_out(arrays.generate(I64.dtype, extents, byte))


def _unpack(original: Original, a: Traced, /, axis: Traced = None, *, bitorder: Traced = "big") -> Traced:
    b, (x, k), is_big = builder(), _along(a, axis), _is_big(bitorder)
    expect(x.dtype == np.uint8)

    def bit(*at: Value) -> Value:
        byte, place = b.apply("floor_divide", at[k], _BYTE), Term(b, at[k]) & _BYTE - 1
        item = Term(b, arrays.load(x, [*at[:k], byte, *at[k + 1 :]])).cast(I64)
        return (item.right_shift(_BYTE - 1 - place if is_big else place) & 1).value

    extents = [*x.extents[:k], x.extents[k] * _BYTE, *x.extents[k + 1 :]]
    return original.laid_out(arrays.generate(I64.dtype, extents, bit))


FORMS: Mapping[str, Form] = {"packbits": _pack, "unpackbits": _unpack}
