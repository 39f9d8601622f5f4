"""What a saved program's guards ask of its arguments: in words, and as a conversion where only the layout is off."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitcore.runtime.calling import abi
from jitcore.runtime.calling import guards as g


class Signature:
    def __init__(self, parameters: Sequence[str], guards: Sequence[g.Guard]) -> None:
        self.parameters, self._guards = parameters, guards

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
                return f"{dtype}[{', '.join(str(extent.value) if extent else ':' for extent in extents)}]"
            case abi.NumpyScalar(dtype):
                return f"np.{dtype}"
            case abi.PythonScalar(cls):
                return cls.__name__
        if keys := self._on(g.Keys, path=path):
            return "{" + ", ".join(f"{key!r}: {self._wanted(g.Item(path, key))}" for key in keys.keys) + "}"
        if length := self._on(g.Length, path=path):
            items = ", ".join(self._wanted(g.Item(path, k)) for k in range(length.n))
            return f"[{items}]" if typed and typed.type is list else f"({items})"
        inner = dict.fromkeys(x for guard in self._guards if (x := _attribute_of(path, getattr(guard, "path", None))))
        fields = ", ".join(f"{x.name}: {self._wanted(x)}" for x in inner if x.name != "__dict__")
        return str(typed.type.__name__) if typed else f"object({fields})" if fields else "object"

    # Layouts

    def is_written(self, position: int) -> bool:
        read = self._on(g.Read, path=g.Argument(position))
        return bool(read and self._on(g.SelfOverlap, word=read.word))

    def conform(self, args: Sequence[Any]) -> list[Any]:
        """The arguments, with a copy or a view for each array whose layout or writeability alone is wrong."""
        arrays = {k: x for k, x in enumerate(args) if type(x) is np.ndarray}
        for a, b in itertools.permutations(arrays, 2):
            if self.is_written(a) and g.overlap(arrays[a], arrays[b]):
                return list(args)  # a copy would hide one argument's writes from the other
        return [self._conformed(k, x) if k in arrays else x for k, x in enumerate(args)]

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


def _attribute_of(owner: g.Path, path: g.Path | None) -> g.Attribute | None:
    """The attribute of `owner` that the path goes through."""
    while isinstance(path, g.Attribute | g.Item):
        if path.of == owner:
            return path if isinstance(path, g.Attribute) else None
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
