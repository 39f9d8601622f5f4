"""The dispatcher for arrays on the GPU: it traces their stand-ins, and gives results as arrays of their library."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, cast

from jitcore.driver.dispatcher import Declined, Dispatcher
from jitcore.driver.routes.router import GpuRoute
from jitcore.errors import describe
from jitcore.ir.ops.gpu import PACK_BYTES
from jitcore.ir.types import OBJECT
from jitcore.runtime.calling import abi, entry, site_helpers, sites
from jitcore.runtime.cuda.array_protocols import Library, library_of
from jitcore.runtime.cuda.device_array import download
from jitcore.runtime.cuda.device_views import DeviceMemory, address_of, is_device_view
from jitcore.trace import tracer
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.utils import pytrees

RUN_PLAINLY = object()  # what a dispatcher on stand-ins gives in place of running the function as plain Python
# The templates that only put their arguments into a result or an object, and do not look inside them.
_CONTAINERS = {
    sites.make_tuple,
    sites.make_list,
    sites.make_dict,
    sites.make_named_tuple,
    sites.make_instance,
    sites.choose,
    setattr,
    operator.setitem,
    site_helpers.overwrite,
}


class _NoRoute(GpuRoute):
    """A GPU array that the tracer refuses even here belongs to another library than the call's."""

    def for_state(self, read: Iterable[Any], args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        return None


class OnStandIns(Dispatcher):
    def __init__(self, owner: Dispatcher, library: Library, aligned: bool) -> None:
        super().__init__(owner.function, dataclasses.replace(owner.settings, device="cuda"))
        self.library, self.aligned = library, aligned
        self.programs, self._warned = owner.programs, owner._warned
        self._gpu = _NoRoute(self)
        self.plain = lambda *args, **keywords: RUN_PLAINLY

    def _trace(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> tracer.TraceResult:
        traced = super()._trace(args, keywords)
        for param, example in zip(traced.function.body.args, traced.examples, strict=True):
            if param.type is OBJECT and any(map(is_device_view, pytrees.leaves(example))):
                what = (
                    "it changes or passes on a list or dict that holds GPU arrays, or has one that NumPy could not read"
                )
                raise Declined(describe(what, None, "pass the arrays themselves"), None, traced.guards)
        return traced

    def _run_tracer(self, args: Sequence[Any], keywords: dict[str, Any], sizes: SizeHistory) -> tracer.TraceResult:
        readers: list[Callable[[Any], object]] = []

        def adapter(x: Any) -> Callable[[Any], object] | None:
            """One call follows one library's stream, so arrays of any other stay unread."""
            if library_of(cast(type, type(x))) is self.library:
                with suppress(TypeError):
                    if self.library.read(x) is not None:
                        readers.append(self._read_aligned if self._read_aligned(x) is not None else self.library.read)
                        return readers[-1]
            return None

        traced = tracer.trace(self.function, args, keywords, sizes, adapter)
        if not self.aligned or self.library.read in readers:
            traced.function.attrs["misaligned"] = True
        return traced

    def _read_aligned(self, array: Any) -> object:
        made = self.library.read(array)
        return made if made is not None and address_of(made) % PACK_BYTES == 0 else None

    def _sites(self, table: Sequence[sites.SiteInfo]) -> list[entry.Site]:
        return [
            dataclasses.replace(native, handler=self._handler(site, native.handler))
            if any(isinstance(leaf, abi.Array) for leaf in site.leaves) and native.handler is not entry.Shortcut.NONE
            else native
            for site, native in zip(table, super()._sites(table), strict=True)
        ]

    def _handler(self, site: sites.SiteInfo, native: object) -> Callable[..., Any]:
        """A stand-in becomes an array of the caller's library, or one on the host if the site would look inside it."""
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
        looks = inside or not any(template.function is container for container in _CONTAINERS)
        for child in (*template.args, *template.keywords.values()):
            yield from _payloads_read(child, inside=looks)
