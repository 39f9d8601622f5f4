"""All of the compiler that `jit` uses. Importing it takes longer than a short script runs, so a warm start does not."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jitcore.driver.adapter import Adapter
from jitcore.driver.dispatcher import Dispatcher
from jitcore.driver.mixed.fallback import Mixed
from jitcore.driver.programs import Programs
from jitcore.driver.routes import cpu_tensors
from jitcore.driver.routes.router import Jit, Routes
from jitcore.driver.warm.variant_cache import VariantCache
from jitcore.explain import Report, explain_call
from jitcore.passes.verbs import parse_schedule
from jitcore.settings import Settings
from jitcore.utils.progress import announced_if_slow

__all__ = ["dispatcher_for", "explain", "parse_schedule"]


def dispatcher_for(
    function: Callable[..., Any], settings: Settings, jit: Jit, cache: VariantCache | None
) -> Dispatcher:
    adapter, programs = Adapter(function, thrifty=not settings.strict), Programs()
    dispatcher = Dispatcher(adapter, settings, programs, Mixed(adapter, settings, programs))
    dispatcher.router, dispatcher.cache = Routes(dispatcher, jit), cache
    return dispatcher


def explain(dispatcher: Dispatcher, args: tuple[Any, ...], keywords: dict[str, Any]) -> Report:
    with announced_if_slow(f"compiling {dispatcher.name}"):
        return explain_call(dispatcher, *cpu_tensors.as_numpy((args, keywords), {}))
