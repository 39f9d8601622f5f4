"""Aligns the arrays that a Dask worker has received, which lie wherever they fell in the message."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jitcore import errors
from jitcore.driver.dispatcher import Dispatcher
from jitcore.ir import ops
from jitcore.ir.analysis.aliasing import Aliases
from jitcore.ir.types import OBJECT, ArrayType
from jitcore.passes.analysis.row_dependence import first_visible_effect
from jitcore.runtime.threads import is_dask_worker
from jitcore.utils import pytrees


def is_unaligned(x: Any) -> bool:
    return type(x) is np.ndarray and not x.flags.aligned


def aligned(tree: Any) -> Any:
    return pytrees.replace(tree, lambda x: x.copy("K") if is_unaligned(x) else x, {})


def on_copies(dispatcher: Dispatcher, args: tuple[Any, ...], keywords: dict[str, Any]) -> Callable[[], Any] | None:
    """The call on aligned copies, if the caller could not tell. Showing that takes a trace, which a task can afford."""
    if not is_dask_worker():
        return None
    args, keywords = aligned((args, keywords))
    if any(map(is_unaligned, pytrees.leaves((args, keywords)))):  # the dtype itself is packed
        return None
    try:
        function = dispatcher.trace_only(args, keywords, dispatcher.sizes.copy()).function
    except errors.CompileError:
        return None
    returned = [x for op in function.body.walk() if op.kind is ops.RETURN for x in op.operands]
    aliases = Aliases(function)
    escapes = any(x.type is OBJECT or (isinstance(x.type, ArrayType) and aliases.is_visible(x)) for x in returned)
    if escapes or first_visible_effect(function):
        return None
    return functools.partial(dispatcher.entry.call, *args, **keywords)
