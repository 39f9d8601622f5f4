"""Traces calls on device views, and gives their results as arrays of the caller's library."""

from __future__ import annotations

import dataclasses
import functools
import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

from jitcore.driver.adapter import Adapter
from jitcore.driver.fallback import Declined
from jitcore.driver.routes.dtypes import has_dates_or_records
from jitcore.driver.routes.writes import written_paths
from jitcore.errors import describe
from jitcore.ir.ops.gpu import PACK_BYTES
from jitcore.ir.types import OBJECT
from jitcore.runtime import entry
from jitcore.runtime.calling import abi, container_helpers, frame_cells, guards, sites
from jitcore.runtime.cuda.array_protocols import Library, library_of, note_write
from jitcore.runtime.cuda.device_array import download
from jitcore.runtime.cuda.device_views import DeviceMemory, address_of, is_device_view
from jitcore.trace import tracer
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.core.budget import Budget
from jitcore.utils import pytrees

# The templates that only put their arguments into a result or an object, and do not look inside them.
_CONTAINERS = {
    sites.make_tuple,
    sites.make_list,
    sites.make_dict,
    sites.make_named_tuple,
    sites.make_instance,
    sites.choose,
    list.extend,
    frame_cells.one_frame,
    frame_cells.joined,
    frame_cells.surprise,
    frame_cells.hand_back,
    setattr,
    operator.setitem,
    container_helpers.overwrite,
}


class DeviceAdapter(Adapter):
    def __init__(self, function: Callable[..., Any], library: Library, aligned: bool, *, thrifty: bool) -> None:
        super().__init__(function, thrifty=thrifty)
        self.library, self.aligned = library, aligned

    def admit(self, traced: tracer.TraceResult) -> None:
        if has_dates_or_records(traced):
            what = "it has dates or records beside arrays that are on the GPU already"
            raise Declined(describe(what, None, "pass NumPy arrays, and jit with device='cuda'"), None, traced.guards)
        for param, example in zip(traced.function.body.args, traced.examples, strict=True):
            if param.type is OBJECT and any(map(is_device_view, pytrees.leaves(example))):
                what = (
                    "it changes or passes on a list or dict that holds GPU arrays, or has one that NumPy could not read"
                )
                raise Declined(describe(what, None, "pass the arrays themselves"), None, traced.guards)

    def trace_within(
        self,
        budget: Budget | None,
        function: Callable[..., Any],
        args: Sequence[Any],
        keywords: Mapping[str, Any],
        sizes: SizeHistory,
    ) -> tracer.TraceResult:
        readers: list[Callable[[Any], object]] = []

        def adapter(x: Any) -> Callable[[Any], object] | None:
            """One call follows one library's stream, so arrays of any other stay unread."""
            if library_of(cast(type, type(x))) is self.library:
                with suppress(TypeError):
                    if self.library.read(x) is not None:
                        readers.append(self._read_aligned if self._read_aligned(x) is not None else self.library.read)
                        return readers[-1]
            return None

        traced = tracer.trace(function, args, keywords, sizes, adapter, budget)
        if not self.aligned or self.library.read in readers:
            traced.function.attrs["misaligned"] = True
        if "torch" in sys.modules:  # the last guards run only if the program then does
            notes = (guards.Is(guards.Converted(path, note_write), None) for path in written_paths(traced.guards))
            traced.guards += tuple(notes)
        return traced

    def _read_aligned(self, array: Any) -> object:
        made = self.library.read(array)
        return made if made is not None and address_of(made) % PACK_BYTES == 0 else None

    def site_handlers(self, table: Sequence[sites.SiteInfo]) -> list[entry.Site]:
        return [
            dataclasses.replace(native, handler=self._handler(site, native.handler))
            if any(isinstance(leaf, abi.Array) for leaf in site.leaves) and native.handler is not entry.Shortcut.NONE
            else native
            for site, native in zip(table, super().site_handlers(table), strict=True)
        ]

    def _handler(self, site: sites.SiteInfo, native: object) -> Callable[..., Any]:
        """A device view becomes an array of the caller's library, or one on the host if the site looks inside it."""
        export = functools.partial(_export, self.library)
        if native is entry.Shortcut.SINGLE:
            return export
        read = set(_payloads_read(site.template, inside=False))
        converters = [_fetch if position in read else export for position in range(len(site.leaves))]
        return lambda *payload: site(*[convert(x) for convert, x in zip(converters, payload, strict=True)])


def _export(library: Library, x: Any) -> Any:
    if not is_device_view(x):
        return x
    return base.holder if type(base := x.base) is DeviceMemory else library.make(x)


def _fetch(x: Any) -> Any:
    return download(x) if is_device_view(x) else x


def _payloads_read(template: sites.Template, *, inside: bool) -> Iterator[int]:
    if isinstance(template, sites.Payload) and inside:
        yield template.position
    elif isinstance(template, sites.Apply):
        function = template.function.func if type(template.function) is functools.partial else template.function
        looks = inside or not any(function is container for container in _CONTAINERS)
        for child in (*template.args, *template.keywords.values()):
            yield from _payloads_read(child, inside=looks)
