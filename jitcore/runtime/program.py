"""A compiled program, loaded into this process."""

from __future__ import annotations

import functools
import importlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jitcore.runtime import entry
from jitcore.runtime.calling import sites
from jitcore.runtime.platform.selfcheck import ufunc_loop
from jitcore.runtime.platform.systems import linux_perf
from jitcore.toolchain.linker import Library
from jitcore.utils.locks import IMPORTING

HOST = "jitcore_host"  # the symbol of `void host(ptr context, ptr input_words)`
_LENGTH_BYTES = 8


def matmul_symbol(dtype: np.dtype[Any]) -> str:
    return f"jc_matmul_{dtype.name}"


def lapack_symbol(name: str, dtype: np.dtype[Any]) -> str:
    return f"jc_lapack_{name}_{dtype.name}"


def _lapack_loops(code: bytes) -> dict[str, int]:
    """The inner loops of the gufuncs beneath `numpy.linalg` that the code names."""
    gufuncs, dtype = vars(importlib.import_module("numpy.linalg._umath_linalg")), np.dtype(np.float64)
    names = {name.decode() for name in re.findall(rb"jc_lapack_(\w+)_float64", code)} & gufuncs.keys()
    return {lapack_symbol(name, dtype): ufunc_loop(gufuncs[name], dtype)[0] for name in names}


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
        self._library = Library(objects, {HOST, *sizes}, {**_imports(), **_lapack_loops(code), **(imports or {})})
        self.address = self._library[HOST]
        if sizes:
            linux_perf.announce((self._library[name], size, name) for name, size in sizes.items())


def native_sites(table: Sequence[sites.SiteInfo]) -> list[entry.Site]:
    return [entry.Site(site.leaves, _handler(site), site.guards, _stand_in(site)) for site in table]


def _stand_in(site: sites.SiteInfo) -> entry.NativeCall | None:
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
