"""Sparse matrices that a transformed function builds or solves with. Their arithmetic is among the models."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from jitcore.trace.boundary import boxing, python_calls
from jitcore.trace.calls import decorators, dispatch
from jitcore.trace.core import abstract, lookup
from jitcore.trace.core.callables import Intrinsic, OuterFunction
from jitcore.trace.core.context import current
from jitcore.trace.core.refusals import refuse, refuse_operator
from jitcore.trace.core.registry import implements
from jitcore.trace.core.slots import new_list
from jitcore.trace.core.static_values import static_value
from jitcore.trace.core.values import Array, Keywords, Traced, is_number, number
from jitcore.trace.core.wrappers import DECLINED, Wrapper, overrides
from jitcore.trace.numpy.core import arrays
from jitcore.trace.python.model_hooks import call_model
from jitcore.trace.python.models.derivatives import sparse
from jitcore.trace.python.models.derivatives.sparse import Entries
from jitcore.trace.sparse import matrices
from jitcore.trace.transforms import custom, regions
from jitcore.trace.transforms.routines import bound_to

_FORMATS = ("csr", "csc", "coo")
_FAMILIES = ("array", "matrix")  # they differ in what `*` means


@dataclass(eq=False)
class Assembled(Wrapper):
    """It is held as entries, whatever its format. So nothing may look at its storage, and it cannot be returned."""

    entries: Entries
    format: str
    family: str

    def __post_init__(self) -> None:
        if self.entries.values.dtype.kind not in "iufc" or self.format not in (*_FORMATS, "dia"):
            raise refuse("a sparse matrix like this", self)

    @property
    def cls(self) -> type:
        cls: type = getattr(sys.modules["scipy.sparse"], f"{self.format}_{self.family}")
        return cls

    @property
    def label(self) -> tuple[str, str]:
        return self.format, self.family

    @property
    def parts(self) -> tuple[Traced, ...]:
        return tuple(self.entries)

    @classmethod
    def from_parts(cls, label: tuple[str, str], parts: Sequence[Traced]) -> Self:
        return cls(Entries(*parts), *label)

    def attribute(self, name: str) -> Traced:
        lookup.member(self.cls, name).pin()
        match name:
            case "T":
                format = {"csr": "csc", "csc": "csr"}.get(self.format, self.format)
                return Assembled(sparse.transposed(self.entries), format, self.family)
            case "transpose":
                return Intrinsic(name, lambda: self.attribute("T"))
            case "tocsr" | "tocsc":
                return Intrinsic(name, lambda: self.converted(name.removeprefix("to")))
            case "toarray":
                return Intrinsic(name, lambda: call_model(sparse.toarray, self.entries))
            case "dot":
                return Intrinsic(name, lambda other, /: self.binary("matmul", self, other), plain=True)
        known: dict[str, Traced] = {"dtype": self.entries.values.dtype, "ndim": 2, "shape": self.entries[3:]}
        return self.cls if name == "__class__" else known[name] if name in known else super().attribute(name)

    def converted(self, format: str) -> Assembled:
        """Only a matrix that has the format already goes on sharing its values with the array that it was made of."""
        return self if format == self.format else Assembled(self.times(1), format, self.family)

    def times(self, factor: Traced) -> Entries:
        return _entries_from(sparse.scaled, self.entries, factor)

    def unary(self, name: str) -> Traced:
        return Assembled(self.times(-1), *self.label) if name == "neg" else super().unary(name)

    def in_place(self, name: str, y: Traced) -> Traced:
        return DECLINED if name in ("add", "sub") else super().in_place(name, y)  # as SciPy's own methods do

    def binary(self, name: str, x: Traced, y: Traced) -> Traced:
        left, right = _assembled(x), _assembled(y)
        first, other = (left, right) if isinstance(left, Assembled) else (right, left)
        if is_number(other) and (name == "mul" or (name == "truediv" and other is right)):
            return Assembled(self.times(other if name == "mul" else abstract.binary(name, 1, other)), *self.label)
        assert isinstance(first, Assembled)
        is_product = name == "matmul" or (name == "mul" and first.family == "matrix")
        if is_product and isinstance(other, Array) and other.ndim in (1, 2):
            return call_model(sparse.matmul, _plain(left), _plain(right))
        if not (isinstance(other, Assembled) and (is_product or name in ("add", "sub"))):
            raise refuse_operator(name, x, y)
        second = other.times(-1) if name == "sub" else other.entries
        entries = _entries_from(sparse.matmul if is_product else sparse.add, first.entries, second)
        return Assembled(entries, "csc" if first.format == "csc" else "csr", first.family)


def _entries_from(model: Callable[..., Entries], /, *args: Traced, **keywords: Traced) -> Entries:
    entries = call_model(model, *args, **keywords)
    if not isinstance(entries, Entries):
        raise refuse("a sparse matrix of", entries)
    return entries


@matrices.as_entries.implementation
def _from_compressed(matrix: matrices.Sparse) -> Wrapper:
    format, family = matrix.name.split("_")
    shape = tuple(number(n, int) for n in matrix.extents)
    return Assembled(_entries_from(sparse.compressed, format, *matrix.arrays, shape), format, family)


def _assembled(x: Traced) -> Traced:
    return _from_compressed(x) if isinstance(x, matrices.Sparse) else x


def _plain(x: Traced) -> Traced:
    """As the models take it. An override gets real lists, which traced code has no use for."""
    if isinstance(x, list):
        return new_list(map(_plain, x))
    if type(x) is tuple:
        return tuple(map(_plain, x))
    return x.entries if isinstance(x := _assembled(x), Assembled) else x


@overrides
def _construct(function: Any, args: Sequence[Traced], keywords: Keywords) -> Traced:
    if not (isinstance(function, type) and current().differentiating):
        return DECLINED
    format, _, family = function.__name__.partition("_")
    is_known = format in _FORMATS and family in _FAMILIES and bound_to(sparse.construct, format, *args, **keywords)
    if not (is_known and lookup.is_library_class(function, "scipy.sparse", function.__name__)):
        return DECLINED
    if isinstance(source := _assembled(args[0]), Assembled):
        args = [source.converted(format), *args[1:]]
    given = {name: _plain(x) for name, x in keywords.items()}
    return Assembled(_entries_from(sparse.construct, format, *map(_plain, args), **given), format, family)


def _build(
    model: Callable[..., Entries], family: str | None, own: OuterFunction, args: Sequence[Traced], keywords: Keywords
) -> Traced:
    """With no `family`, the result is an array if any argument is one."""
    given = {name: x for name, x in keywords.items() if name != "format"}
    if not (current().differentiating and bound_to(model, *args, **given)) or len(args) > 3:  # `format` comes later
        return dispatch.inline(own, args, keywords)
    args, usual = list(map(_assembled, args)), "dia" if family else "coo"
    family = family or min((x.family for x in args if isinstance(x, Assembled)), default="matrix")
    format = str(static_value(keywords.get("format"), "`format`") or usual)
    return Assembled(_entries_from(model, *map(_plain, args), **given), format, family)


def _spsolve(own: OuterFunction, args: Sequence[Traced], keywords: Keywords) -> Traced:
    if not current().differentiating:
        return dispatch.inline(own, args, keywords)
    return call_model(sparse.spsolve, *map(_plain, args), **{name: _plain(x) for name, x in keywords.items()})


@implements(sparse.solution)
def _solution(values: Traced, rows: Traced, columns: Traced, b: Traced) -> Traced:
    def pullback(x: Traced, adjoint: Traced) -> Traced:
        return call_model(sparse.by_system, x, adjoint, values, rows, columns, b)

    boxer, result, side = boxing.Boxer(), python_calls.Result(), arrays.asarray(b)
    x = result.array(python_calls.RESULT, side.dtype, side.extents, range(side.ndim), packed=True)
    result.append(boxer, boxer.apply(sparse.solution, values, rows, columns, b), "spsolve")
    return custom.with_pullback(x, (values, b), pullback) if regions.order.get() else x


_BUILDERS: dict[str, tuple[Callable[..., Entries], str | None]] = {
    "diags": (sparse.diags, "matrix"),
    "diags_array": (sparse.diags, "array"),
    "eye": (sparse.eye, "matrix"),
    "eye_array": (sparse.eye, "array"),
    "identity": (sparse.identity, "matrix"),
    "kron": (sparse.kron, None),
}
for _name, _builder in _BUILDERS.items():
    decorators.BY_NAME["scipy.sparse._construct", _name] = functools.partial(_build, *_builder)
decorators.BY_NAME["scipy.sparse.linalg._dsolve.linsolve", "spsolve"] = _spsolve
