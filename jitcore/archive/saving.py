"""`save`."""

from __future__ import annotations

import dataclasses
import inspect
import json
import linecache
import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import jitcore
from jitcore.api.jitted import Jitted
from jitcore.archive import arrays, detach, file_format, layouts, scalars
from jitcore.archive.json_values import Encoder, Json, Unsavable
from jitcore.driver import disk_cache
from jitcore.driver.adapter import Adapter
from jitcore.driver.dispatcher import Dispatcher
from jitcore.driver.programs import compiler_for
from jitcore.errors import CompileError, describe
from jitcore.ir.text.printer import format_function
from jitcore.runtime.calling import guards
from jitcore.runtime.calling.sites import Constant, SiteInfo
from jitcore.settings import Settings
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.tracer import TraceResult
from jitcore.utils.compile_lock import holds_compile_lock
from jitcore.utils.progress import announced_if_slow


def save(function: Callable[..., Any], path: str | os.PathLike[str], /, *args: Any, **keywords: Any) -> None:
    """Compile a function, jitted or not, for arguments like these but of any size, and write it to one file.

    The function is not run. What it reads from globals, cells, defaults and `self` is saved with it.
    Raises CompileError if it cannot be compiled, or uses an object that an archive cannot hold.
    """
    if not callable(function):
        raise TypeError(f"save needs a function and then a path, not {type(function).__name__!r}")
    destination, settings = Path(path), Settings()
    if isinstance(jitted := getattr(function, "__func__", function), Jitted):
        settings, function = jitted._settings, function.__wrapped__  # type: ignore[attr-defined]
    if settings.device not in (None, "cpu"):
        raise ValueError(f"an archive holds a program for the CPU, so it cannot be saved for {settings.device!r}")
    parameters = _parameter_names(function, args, keywords)
    dispatcher = Dispatcher(Adapter(function), settings)
    with announced_if_slow(f"compiling {dispatcher.name}"):
        members = _members(dispatcher, parameters, args, keywords)
    file_format.write(destination, members)


def _members(
    dispatcher: Dispatcher, parameters: Sequence[str], args: Sequence[Any], keywords: dict[str, Any]
) -> dict[str, Any]:
    """The contents of the archive."""
    settings, given = dispatcher.settings, [*args, *keywords.values()]

    @np.errstate(all="ignore")  # or the program would be one for callers who trap floating-point errors
    def trace(flat: Sequence[Any], varying: frozenset[Hashable] = frozenset()) -> TraceResult:
        named = dict(zip(keywords, flat[len(args) :], strict=True))
        return dispatcher.trace_only(flat[: len(args)], named, SizeHistory(False, only_program=True, varying=varying))

    examples = [_conformed(x, given) for x in given]
    traced = trace(examples)
    if varying := _flags_that_change(traced):
        try:
            _encoded(more_general := trace(examples, varying), dispatcher.name)
            traced = more_general
        except CompileError:
            varying = frozenset()
    fixed = layouts.fixed_layouts(traced)
    if any(examples[k] is not given[k] for k in fixed):
        examples = [given[k] if k in fixed else x for k, x in enumerate(examples)]
        traced = trace(examples, varying)
        fixed = sorted({*fixed, *layouts.fixed_layouts(traced)})

    (encoder, saved_guards, saved_sites), compiler = _encoded(traced, dispatcher.name), compiler_for(settings)
    layout, data = arrays.pack(encoder.arrays)
    manifest = {
        "name": traced.function.name,
        "saved_by": jitcore.__version__,
        "compiler": disk_cache.source_digest(),
        "target": dataclasses.asdict(compiler.target),
        "fastmath": compiler.options.fastmath,
        "schedule": str(compiler.options.schedule),
        "parameters": parameters,
        "fixed_layouts": fixed,
        "numpy_scalars": scalars.interchangeable(traced, examples, lambda flat: trace(flat, varying)),
        "guards": saved_guards,
        "sites": saved_sites,
        "table": encoder.table,
        "arrays": layout,
        "sources": _excerpts(traced.sites),
    }
    members = {file_format.MANIFEST: _by_lines(manifest), file_format.IR: format_function(traced.function).encode()}
    key, store = compiler.key(traced.function), disk_cache.DiskCache() if settings.cache else None
    members[file_format.OBJECT_CODE] = holds_compile_lock(compiler.object_code)(traced.function, key, store)
    return members | data


def _encoded(traced: TraceResult, name: str) -> tuple[Encoder, list[Json], list[Json]]:
    """The guards and the sites, after the encoder that holds what they refer to."""
    encoder, site = Encoder(), None
    try:
        saved_guards = [encoder.encode(guard) for guard in detach.detach(traced)]
        saved_sites = []
        for site in traced.sites:
            saved_sites.append(encoder.encode(site))
    except Unsavable as what:
        reason = describe(f"an archive cannot hold {what}", site.origin if site else None)
        raise CompileError(f"cannot save {name}: {reason}") from None
    return encoder, saved_guards, saved_sites


def _flags_that_change(traced: TraceResult) -> frozenset[Hashable]:
    """The bools and strings in the state that the trace took for constants, although it assigns to their names."""
    nodes = (node for site in traced.sites for node in layouts.nodes_of(site.template))
    constants = [x.value if isinstance(x.value, tuple) else [x.value] for x in nodes if isinstance(x, Constant)]
    names = {"cell_contents", *(x for group in constants for x in group if type(x) is str)}

    def may_be_assigned(path: guards.Path) -> bool:
        key = path.key if isinstance(path, guards.Item) else getattr(path, "name", None)
        return type(key) is not str or key in names

    fixed = (x for x in detach.guards_on_state(traced) if isinstance(x, guards.Equals))
    return frozenset(x.path for x in fixed if type(x.obj) in (bool, str) and may_be_assigned(x.path))


def _parameter_names(function: Callable[..., Any], args: Sequence[Any], keywords: dict[str, Any]) -> list[str]:
    signature = inspect.signature(function)
    try:
        signature.bind(*args, **keywords)
    except TypeError as error:
        raise TypeError(f"the example arguments do not fit {signature}: {error}") from None
    named = [name for name, x in signature.parameters.items() if x.kind <= x.POSITIONAL_OR_KEYWORD]
    return [named[k] if k < len(named) else f"_{k}" for k in range(len(args))] + list(keywords)


def _conformed(example: Any, others: Sequence[Any]) -> Any:
    """A loaded program copies an array that has gaps or is read-only, unless it shares memory. It is made for those."""
    if type(example) is not np.ndarray:
        return example
    if guards.layout_of(example)[1] is guards.Packing.DENSE and example.flags.writeable:
        return example
    shares = sum(type(other) is np.ndarray and guards.overlap(example, other) for other in others) > 1
    return example if shares else example.copy(order="K")


def _excerpts(sites: Iterable[SiteInfo]) -> dict[str, dict[int, str]]:
    """Only the lines that a traceback can show."""
    files: dict[str, dict[int, str]] = {}
    for frame in (frame for site in sites for frame in site.origin.stack()):
        for line in range(frame.line, (frame.span[1] if frame.span else frame.line) + 1):
            files.setdefault(frame.file, {})[line] = linecache.getline(frame.file, line).rstrip()
    return files


def _by_lines(manifest: dict[str, Any]) -> bytes:
    """JSON with a line for each guard, site and entry of the table, which suits both readers and `diff`."""

    def text(value: Any) -> str:
        is_long = isinstance(value, list) and any(isinstance(item, list) for item in value)
        return "[\n  " + ",\n  ".join(map(json.dumps, value)) + "\n]" if is_long else json.dumps(value)

    return ("{\n" + ",\n".join(f'"{key}": {text(value)}' for key, value in manifest.items()) + "\n}\n").encode()
