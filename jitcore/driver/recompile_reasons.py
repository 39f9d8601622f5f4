"""Says, in the user's terms, why a call needs a new program."""

from __future__ import annotations

import bisect
import inspect
import reprlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jitcore.runtime.calling import abi, bulk
from jitcore.runtime.calling import guards as g
from jitcore.runtime.entry import Variant, accepts


def reason(function: Callable[..., Any], variant: Variant, args: Sequence[Any], keywords: dict[str, Any]) -> str | None:
    """What keeps the variant from serving this call, or None if nothing does."""
    if variant.call_shape != (len(args), tuple(keywords)):
        return f"it was called with {_shape(*variant.call_shape)}, and now with {_shape(len(args), tuple(keywords))}"

    def fails(last: int) -> bool:
        """The native guards say only whether all of them hold, so this asks about a prefix."""
        return not accepts(variant.call_shape, variant.guards[: last + 1], args, keywords)

    first = bisect.bisect_left(range(len(variant.guards)), True, key=fails)
    if first == len(variant.guards):
        return None
    return _Call(function, args, keywords, variant.guards).failure(variant.guards[first])


def _shape(positional: int, keywords: tuple[str, ...]) -> str:
    return f"({', '.join(['_'] * positional + [f'{name}=_' for name in keywords])})"


class _Call:
    def __init__(
        self, function: Callable[..., Any], args: Sequence[Any], keywords: dict[str, Any], guards: Sequence[g.Guard]
    ) -> None:
        self.values = [*args, *keywords.values()]
        code = getattr(function, "__code__", None)
        named = code.co_varnames[inspect.ismethod(function) : code.co_argcount] if code else ()
        self.names = [named[k] if k < len(named) else f"argument {k + 1}" for k in range(len(args))] + list(keywords)
        self.reads = {x.word + k: x for x in guards if isinstance(x, g.Read) for k in range(x.leaf.words)}

    def failure(self, guard: g.Guard) -> str:
        match guard:
            case g.Read(path) | g.TypeIs(path) | g.Is(path) | g.Length(path) if whole := _collection_in(path):
                return f"the items of {self.name(whole)} have another form, or are shared in another way"
            case g.Read(path, leaf):
                return self.changed(path, _leaf(leaf), _kind)
            case g.TypeIs(path, cls):
                return self.changed(path, _a(cls.__name__), _kind)
            case g.Is(g.Attribute(function, "__code__" | "__globals__")):
                return f"{self.name(function)} is now another function"
            case g.Is(g.Converted(of), bool()):  # the outcome of a test that has no name in the user's code
                return f"{self.name(of)} has changed in a way that the compiled code depends on"
            case g.Is(path, old) | g.Equals(path, old):
                return self.changed(path, _brief(old), _brief)
            case g.Length(path, n):
                return self.changed(path, f"of length {n}", lambda x: f"of length {len(x)}")
            case g.Keys(path):
                return f"{self.name(path)} has other keys"
            case g.Absent(path, key):
                return f"{self.name(g.Item(path, key))} has been defined"
            case g.Same(a, b) | g.Different(a, b):
                now = "no longer" if isinstance(guard, g.Same) else "now"
                return f"{self.name(a)} and {self.name(b)} are {now} the same object"
            case g.FloatErrors(was):
                return f"np.errstate {'no longer' if was else 'now'} traps floating-point errors"
            case g.WordIs(word, n):
                return self.changed(self.word(word), str(n), str)
            case g.WordAtLeast(word, n) | g.WordAtMost(word, n):
                bound = "least" if isinstance(guard, g.WordAtLeast) else "most"
                return self.changed(self.word(word), f"at {bound} {n}", str)
            case g.WordsEqual(a, b):
                return f"{self.name(self.word(a))} no longer equals {self.name(self.word(b))}"
            case g.Layout(word, _, order, packing):
                return self.changed(self.word(word), _layout(order, packing), lambda x: _layout(*g.layout_of(x)))
            case g.Writeable(word, was):
                return f"{self.name(self.word(word))} is now {'read-only' if was else 'writeable'}"
            case g.Overlap(a, _, b, _, did):
                return (
                    f"{self.name(self.word(a))} and {self.name(self.word(b))} {'no longer' if did else 'now'} overlap"
                )
        subject = self.word(guard.word) if isinstance(guard, g.SelfOverlap) else getattr(guard, "path", None)
        return f"{self.name(subject) if subject else 'an input'} has changed"

    def changed(self, path: g.Path, old: str, describe: Callable[[Any], str]) -> str:
        try:
            new = describe(g.follow(path, self.values))
        except (AttributeError, LookupError, TypeError, ValueError):
            return f"{self.name(path)} was {old}, and is now gone"
        return f"{self.name(path)} was {old}, and is now {new if new != old else 'another'}"

    def word(self, word: int) -> g.Path:
        """The path of the value that was read into a word, or of the extent that the word holds."""
        read = self.reads[word]
        return read.path if word == read.word else g.Item(g.Attribute(read.path, "shape"), word - read.word - 2)

    def name(self, path: g.Path) -> str:
        match path:
            case g.Argument(index):
                return self.names[index]
            case g.Item(g.Known(dict()), str(name)):
                return f"the global {name}"
            case g.Attribute(g.Known(), "__self__"):
                return "self"
            case g.Item(g.Attribute(of, "__dict__"), name) | g.Attribute(of, name):
                return f"{self.name(of)}.{name}"
            case g.Item(g.Converted(of), int()) if not _collection_in(path):  # one of the parts that it was read as
                return self.name(of)
            case g.Item(of, key):
                return f"{self.name(of)}[{_brief(key)}]"
            case g.Converted(of) | g.Pair(of):
                return self.name(of)
            case g.Cell(of, index):
                return f"the variable {g.follow(of, self.values).__code__.co_freevars[index]}"
        return _brief(g.follow(path))


def _collection_in(path: g.Path) -> g.Path | None:
    """The list or dict, if the path leads to a copy of something in it."""
    if not isinstance(path, g.Converted | g.Item | g.Pair):
        return None
    source = path.a if isinstance(path, g.Pair) else path.of
    is_copy = isinstance(path, g.Converted) and path.convert in (list, bulk.dict_values)
    return _collection_in(source) or (source if is_copy else None)


def _a(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeioAEIO' else 'a'} {noun}"


def _leaf(leaf: abi.Leaf) -> str:
    match leaf:
        case abi.Array(dtype, rank):
            return f"a {rank}-d {dtype} array"
        case abi.NumpyScalar(dtype):
            return f"an np.{dtype}"
        case abi.PythonScalar(cls):
            return _a(cls.__name__)
    return "an object"


def _kind(value: object) -> str:
    if type(value) is np.ndarray and value.dtype.kind in "mMV":
        return _leaf(abi.Array(value.dtype, value.ndim))
    return _leaf(leaf) if (leaf := g.leaf_of(value)) else "None" if value is None else _a(type(value).__name__)


def _brief(value: object) -> str:
    """It never calls a `__repr__` of the user's."""
    if type(value) in (bool, int, float, complex, str, bytes, range) or isinstance(value, np.dtype | np.generic):
        return reprlib.repr(value)
    is_named = isinstance(value, type | np.ufunc) or inspect.isroutine(value) or inspect.ismodule(value)
    return getattr(value, "__name__", "a function") if is_named else _kind(value)


def _layout(order: tuple[int, ...], packing: g.Packing) -> str:
    axes = tuple(sorted(order))
    name = "C order" if order == axes else "Fortran order" if order == axes[::-1] else f"the axis order {order}"
    words = {g.Packing.DENSE: "contiguous", g.Packing.UNIT: "in separate runs", g.Packing.STRIDED: "strided"}
    return f"{words[packing]} in {name}"
