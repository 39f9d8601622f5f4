"""Mixed execution on arrays that are on the GPU. They stay there between regions, and Python gets copies."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from jitcore.driver.fallback import Declined
from jitcore.driver.mixed.fallback import Mixed
from jitcore.driver.routes.host_copies import COPIES
from jitcore.runtime.calling.frame_cells import Stack
from jitcore.trace.source import continuations


class InPython(NamedTuple):
    """What a dispatcher on device views gives, since Python must get the caller's own arguments instead."""

    run: Callable[..., Any]


class CopyingLender:
    def lend(self, value: Any, scope: types.FunctionType) -> Any:
        return COPIES.get().lend(value, scope)

    def reclaim(self, scope: types.FunctionType) -> None:
        COPIES.get().reclaim(scope)


class GpuMixed(Mixed):
    """With no lender, Python works on the GPU arrays themselves, as it must where objects or globals hold them."""

    def whole(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return functools.partial(_on_copies, function) if self.lender else function

    def for_kind(self, declined: Declined, args: Sequence[Any], keywords: Mapping[str, Any]) -> Callable[..., Any]:
        later = InPython(super().for_kind(declined, args, keywords))
        return lambda *args, **keywords: later

    def for_call(self, declined: Declined, args: Sequence[Any], keywords: Mapping[str, Any]) -> InPython:
        self.warner.warn(declined)
        return InPython(self.whole(self.plain))

    def resume(self, stack: Stack, args: Sequence[Any]) -> InPython:
        return InPython(lambda *args, **keywords: self.whole(continuations.resume)(stack))


def _on_copies(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    args, keywords = COPIES.get().lend((args, keywords))
    return function(*args, **keywords)
