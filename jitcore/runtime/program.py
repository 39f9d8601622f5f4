"""A compiled program, loaded into this process."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jitcore.runtime import entry
from jitcore.runtime.calling import sites
from jitcore.runtime.platform.numpy_loops import sort_function, ufunc_loop
from jitcore.runtime.platform.systems import linux_perf
from jitcore.toolchain.linker import Library
from jitcore.utils.gufuncs import gufunc
from jitcore.utils.locks import IMPORTING

HOST = "jitcore_host"  # the symbol of `void host(ptr context, ptr input_words)`
LOOP_DATA = "_data"  # after the symbol of an inner loop
_LENGTH_BYTES = 8


def matmul_symbol(dtype: np.dtype[Any]) -> str:
    return f"jc_matmul_{dtype.name}"


def lapack_symbol(name: str, dtype: np.dtype[Any]) -> str:
    return f"jc_lapack_{name}_{dtype.name}"


def sort_symbol(dtype: np.dtype[Any], *, indirect: bool, stable: bool) -> str:
    return f"jc_{'arg' * indirect}sort_{'stable' if stable else 'quick'}_{dtype.name}"


def _symbols(code: bytes, word: bytes, pattern: bytes) -> set[tuple[bytes, ...]]:
    """The groups of each match. Most code lacks the word, and is then spared compiling the pattern."""
    return set(re.findall(pattern + rb"\0", code)) if word in code else set()


def _sorts(code: bytes) -> dict[str, int]:
    """Those of NumPy's that the code names."""
    found = _symbols(code, b"sort_", rb"(jc_(arg)?sort_(stable|quick)_([a-z]+\d*))")
    return {
        name.decode(): sort_function(np.dtype(dtype.decode()), indirect=bool(arg), stable=kind == b"stable")
        for name, arg, kind, dtype in found
    }


def _inner_loops(code: bytes) -> dict[str, int]:
    """Those of NumPy's gufuncs that the code names, with their data. The dtype is that of the first operand."""
    addresses = {}
    for found in _symbols(code, b"jc_lapack_", rb"(jc_lapack_(\w+)_((?:float|complex)\d+))"):
        symbol, name, dtype = (text.decode() for text in found)
        if (function := gufunc(name)) is not None:
            for types in (x for x in function.types if x[0] == np.dtype(dtype).char):
                addresses[symbol], data = ufunc_loop(function, [*map(np.dtype, types.replace("->", ""))])
                addresses[symbol + LOOP_DATA] = data or addresses[symbol]  # a linker takes no null address
    return addresses


@functools.cache
def _imports() -> dict[str, int]:
    dtypes = map(np.dtype, "fdFD")
    return entry.imports() | {matmul_symbol(dtype): ufunc_loop(np.matmul, dtype)[0] for dtype in dtypes}


def join_objects(objects: Sequence[bytes]) -> bytes:
    """A program's code: its object files, each after its length."""
    return b"".join(len(code).to_bytes(_LENGTH_BYTES) + code for code in objects)


def objects_of(code: bytes) -> Iterator[bytes]:
    end = 0
    while end < len(code):
        start = end + _LENGTH_BYTES
        end = start + int.from_bytes(code[end:start])
        yield code[start:end]


class Program:
    """Object code holds no addresses and no lines, so one program can serve several traces that differ in those."""

    def __init__(self, code: bytes, imports: Mapping[str, int] | None = None) -> None:
        objects = list(objects_of(code))
        sizes = linux_perf.function_sizes(objects) if linux_perf.is_wanted() else {}
        addresses = {**_imports(), **_inner_loops(code), **_sorts(code), **(imports or {})}
        self._library = Library(objects, {HOST, *sizes}, addresses)
        self.address = self._library[HOST]
        if sizes:
            linux_perf.announce((self._library[name], size, name) for name, size in sizes.items())


def native_sites(table: Sequence[sites.SiteInfo]) -> list[entry.Site]:
    return [entry.Site(site.leaves, _handler(site), site.guards, _native_call(site)) for site in table]


def _native_call(site: sites.SiteInfo) -> entry.NativeCall | None:
    if not site.guards:  # no library call, and so no draw. Most programs then never import `numpy.random`.
        return None
    with IMPORTING:
        from jitcore.runtime.random.site_matching import native_draw

    return native_draw(site)


def _handler(site: sites.SiteInfo) -> Callable[..., Any] | entry.Shortcut:
    """Most sites are checks that never fail, so only those that give a result are made ready beforehand."""
    return _shortcut(site) or (site.template.build if site.guards else site)


def _shortcut(site: sites.SiteInfo) -> entry.Shortcut | None:
    """The commonest results are built without calling Python."""
    template = site.template
    if isinstance(template, sites.Constant) and template.value is None:
        return entry.Shortcut.NONE
    if isinstance(template, sites.Payload) and len(site.leaves) == 1:
        return entry.Shortcut.SINGLE
    if isinstance(template, sites.Apply) and template.function is sites.make_tuple:
        positions = [arg.position if isinstance(arg, sites.Payload) else None for arg in template.args]
        return entry.Shortcut.TUPLE if positions == list(range(len(site.leaves))) else None
    return None
