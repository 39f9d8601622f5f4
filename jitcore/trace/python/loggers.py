"""The functions of `logging` that write a message."""

from __future__ import annotations

import functools
import logging
from collections.abc import Iterator, Sequence

from jitcore.runtime.calling import guards, library_helpers
from jitcore.runtime.calling.guards import Attribute, Item, Known, Path
from jitcore.trace.boundary import python_calls
from jitcore.trace.boundary.places import Reached
from jitcore.trace.core.context import current
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Instance
from jitcore.trace.core.values import Traced


def _log(level: int, logger: Traced, message: Traced, /, *args: Traced) -> None:
    inputs, origin = current().inputs, current().position.origin("log")
    if logger is None:
        found = Reached(logging.root, Known(logging.root))
    elif isinstance(logger, Instance) and logger.path is not None:
        found = Reached(inputs.original(logger), logger.path)
    else:
        raise Unsupported("a logger that is made in the function", "make it outside the function")
    place = origin.file, origin.line, origin.function
    handle = None if logger is None else inputs.handle(*found)
    python_calls.call_hooked(_hooks(*found), library_helpers.log, handle, level, place, message, *args)


def _hooks(logger: logging.Logger, path: Path) -> Iterator[Reached]:
    """The handlers that a record of the logger's goes to, and what they and the logger pass it through."""
    yield from _each(logger.filters, Attribute(path, "filters"))
    while True:
        for handler, at in _each(logger.handlers, Attribute(path, "handlers")):
            yield Reached(handler, at)
            yield from _each(handler.filters, Attribute(at, "filters"))
            yield from (
                Reached(vars(handler)[x], Attribute(at, x)) for x in ("formatter", "stream") if x in vars(handler)
            )
        current().inputs.guard(guards.Equals(Attribute(path, "propagate"), logger.propagate))
        if not logger.propagate or logger.parent is None:
            return
        logger, path = logger.parent, Attribute(path, "parent")


def _each(items: Sequence[object], path: Path) -> list[Reached]:
    current().inputs.guard(guards.Length(path, len(items)))
    return [Reached(item, Item(path, k)) for k, item in enumerate(items)]


for _level, _method, _function in (
    (logging.DEBUG, logging.Logger.debug, logging.debug),
    (logging.INFO, logging.Logger.info, logging.info),
    (logging.WARNING, logging.Logger.warning, logging.warning),
    (logging.ERROR, logging.Logger.error, logging.error),
    (logging.CRITICAL, logging.Logger.critical, logging.critical),
):
    implements(_method, raw=True)(functools.partial(_log, _level))
    implements(_function, raw=True)(functools.partial(_log, _level, None))
