"""What a saved program's guards ask of its arguments: in words, and as a conversion where only the layout is off."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from jitcore.archive.classes import Resembles
from jitcore.runtime.calling import abi
from jitcore.runtime.calling import guards as g

NUMPY_SCALARS: dict[type, type] = {int: np.int64, float: np.float64, complex: np.complex128}


def as_python_number(x: Any) -> object:
    return x.item() if type(x) in NUMPY_SCALARS.values() else x


class Signature:
    """`fixed_layouts` are the positions of the arrays that must not be copied."""

    def __init__(self, parameters: Sequence[str], guards: Sequence[g.Guard], fixed_layouts: Sequence[int]) -> None:
        self.parameters, self._guards, self._fixed = parameters, guards, fixed_layouts

    def __str__(self) -> str:
        return f"({', '.join(f'{name}: {self._wanted(g.Argument(k))}' for k, name in enumerate(self.parameters))})"

    def bind(self, args: Sequence[Any], keywords: dict[str, Any]) -> list[Any] | None:
        """The arguments in the order of the parameters, if there is exactly one for each."""
        rest = self.parameters[len(args) :]
        fits = len(args) <= len(self.parameters) and set(rest) == keywords.keys()
        return [*args, *(keywords[name] for name in rest)] if fits else None

    def _on(self, cls: type[g.Guard], **fields: Any) -> Any:
        """The first guard of this class that has these fields."""
        found = (x for x in self._guards if isinstance(x, cls) and fields.items() <= vars(x).items())
        return next(found, None)

    # In words

    def _wanted(self, path: g.Path) -> str:
        if fixed := self._on(g.Is, path=path) or self._on(g.Equals, path=path):
            return f"exactly {getattr(fixed.obj, '__name__', None) or repr(fixed.obj)}"
        read, typed = self._on(g.Read, path=path), self._on(g.TypeIs, path=path)
        match read and read.leaf:
            case abi.Array(dtype, rank):
                extents = [self._on(g.WordIs, word=read.word + 2 + axis) for axis in range(rank)]
                shape = ", ".join(str(extent.value) if extent else ":" for extent in extents)
                is_fixed = isinstance(path, g.Argument) and path.index in self._fixed
                return f"{dtype}[{shape}]" + (_in_words(self._on(g.Layout, word=read.word)) if is_fixed else "")
            case abi.NumpyScalar(dtype):
                return f"np.{dtype}"
            case abi.PythonScalar(cls):
                return cls.__name__
        inner = dict.fromkeys(x for guard in self._guards if (x := _part_of(path, getattr(guard, "path", None))))
        if typed and typed.type is dict:
            keys = whole.keys if (whole := self._on(g.Keys, path=path)) else [x.key for x in inner if type(x) is g.Item]
            return "{" + ", ".join(f"{key!r}: {self._wanted(g.Item(path, key))}" for key in keys) + "}"
        if length := self._on(g.Length, path=path):
            items = ", ".join(self._wanted(g.Item(path, k)) for k in range(length.n))
            return f"[{items}]" if typed and typed.type is list else f"({items})"
        attributes = [x for x in inner if type(x) is g.Attribute and x.name != "__dict__"]
        fields = ", ".join(f"{x.name}: {self._wanted(x)}" for x in attributes)
        like = self._on(Resembles, path=path)
        name = like.ancestry[0] if like and (like.exact or like.fields) else "object"
        return str(typed.type.__name__) if typed else f"{name}({fields})" if fields else name

    # Layouts

    def wrong_layouts(self, args: Sequence[Any]) -> list[str]:
        """The names of the arrays that would have to be copied, and must not be."""
        arrays = [(k, x) for k, x in enumerate(args) if k in self._fixed and type(x) is np.ndarray]
        return [self.parameters[k] for k, x in arrays if not np.may_share_memory(self._conformed(k, x), x) and x.size]

    def is_written(self, position: int) -> bool:
        return self._writes(g.Argument(position))

    def _writes(self, path: g.Path) -> bool:
        read = self._on(g.Read, path=path)
        return bool(read and self._on(g.SelfOverlap, word=read.word))

    def conform(self, args: Sequence[Any]) -> list[Any]:
        """The arguments, with a copy or a view for each array whose layout or writeability alone is wrong."""
        arrays, passed = self._arrays(args), list(args)
        for position, array in enumerate(args):
            if type(array) is np.ndarray and position not in self._fixed:
                others = {path: x for path, x in arrays.items() if path != g.Argument(position)}
                shared = [path for path, x in others.items() if g.overlap(array, x)]
                # A copy would hide the writes to one element from the other places where it shows.
                if self._writes(g.Argument(position)) and (shared or g.self_overlaps(array)):
                    continue
                if not any(map(self._writes, shared)):
                    passed[position] = self._conformed(position, array)
        for a, b in ((x.a, x.b) for x in self._guards if isinstance(x, g.Different)):
            if a in arrays and arrays[a] is arrays.get(b):
                return list(args)
        return passed

    def _arrays(self, args: Sequence[Any]) -> dict[g.Path, NDArray[Any]]:
        found = {}
        for read in self._guards:
            if isinstance(read, g.Read) and isinstance(read.leaf, abi.Array):
                with contextlib.suppress(Exception):  # the guard fails too
                    found[read.path] = g.follow(read.path, args)
        return {path: x for path, x in found.items() if type(x) is np.ndarray}

    def _conformed(self, position: int, array: NDArray[Any]) -> NDArray[Any]:
        read = self._on(g.Read, path=g.Argument(position))
        layout = read and self._on(g.Layout, word=read.word, rank=array.ndim, packing=g.Packing.DENSE)
        if not layout or (self.is_written(position) and not array.flags.writeable):
            return array
        writeable = self._on(g.Writeable, word=read.word, expected=True) is not None
        permuted = array.transpose(layout.order)
        if not (permuted.flags.c_contiguous and array.flags.aligned) or (writeable and not array.flags.writeable):
            array = permuted.copy().transpose(np.argsort(layout.order))
        if not writeable:
            array = array.view()
            array.flags.writeable = False
        return array


def redirected(view: NDArray[Any], copy: NDArray[Any], original: NDArray[Any]) -> NDArray[Any]:
    """The view of the original that has the elements which `view` has of its dense copy, if there is one."""
    order = list(g.layout_of(copy)[0])

    def index_at(offset: int) -> NDArray[np.int64]:
        in_order = np.unravel_index(offset // copy.itemsize, copy.transpose(order).shape)
        return np.array(in_order, np.int64)[np.argsort(order)]

    start = view.ctypes.data - copy.ctypes.data
    first, extents = index_at(start), np.array(view.shape, np.int64)
    moves = [index_at(start + stride * (n > 1)) - first for n, stride in zip(view.shape, view.strides, strict=True)]
    steps = np.array(moves, np.int64).reshape(view.ndim, copy.ndim)
    reach = steps * (extents - 1)[:, None]
    if ((first + reach.clip(max=0).sum(0) < 0) | (first + reach.clip(min=0).sum(0) >= copy.shape)).any():
        return view
    corner = tuple(slice(i, None) for i in first)
    return as_strided(original[corner], view.shape, (steps @ original.strides).tolist(), writeable=view.flags.writeable)


def _in_words(layout: g.Layout) -> str:
    axes = list(range(layout.rank))
    order = "C order" if list(layout.order) == axes else "Fortran order" if list(layout.order) == axes[::-1] else None
    return f" in {order}" if order and layout.packing is g.Packing.DENSE else " in the example's layout"


def _part_of(owner: g.Path, path: g.Path | None) -> g.Attribute | g.Item | None:
    """The attribute or item of `owner` that the path goes through."""
    while isinstance(path, g.Attribute | g.Item):
        if path.of == owner:
            return path
        path = path.of
    return None


def describe_call(args: Sequence[Any], keywords: dict[str, Any]) -> str:
    return f"({', '.join([*map(_given, args), *(f'{name}={_given(x)}' for name, x in keywords.items())])})"


def _given(value: Any) -> str:
    if type(value) is np.ndarray:
        return f"{'' if value.flags.writeable else 'read-only '}{value.dtype}{list(value.shape)}"
    if isinstance(value, np.generic):
        return f"np.{value.dtype}"
    return f"{type(value).__name__} of {len(value)}" if type(value) in (list, tuple, dict) else type(value).__name__
