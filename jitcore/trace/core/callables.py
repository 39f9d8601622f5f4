"""Functions as values."""

from __future__ import annotations

import types
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from jitcore.runtime.calling.guards import Path
from jitcore.trace.core.slots import now
from jitcore.trace.core.values import Symbolic, Traced

if TYPE_CHECKING:
    from jitcore.trace.interpreter.frames import Frame
    from jitcore.trace.source.definitions import Definition


@dataclass(eq=False)
class OuterFunction(Symbolic):
    """A Python function that existed before the call. Its code is guarded; its cells and defaults are read by path."""

    function: types.FunctionType
    path: Path
    cls = types.FunctionType


@dataclass(eq=False)
class LocalFunction(Symbolic):
    """A `def` or `lambda` that the traced code ran."""

    definition: Definition
    parent: Frame
    defaults: dict[str, Traced]
    cls = types.FunctionType


@dataclass(eq=False)
class Bound(Symbolic):
    """A callable with some leading arguments and keywords: a bound method, or a `functools.partial`."""

    function: Traced
    args: tuple[Traced, ...]
    keywords: dict[str, Traced] = field(default_factory=dict)
    cls: ClassVar[type] = types.MethodType


@dataclass(eq=False)
class Method(Symbolic):
    """A built-in method that was bound before the call, as in `normal = rng.normal`."""

    owner: Traced
    name: str
    cls = types.BuiltinMethodType


@dataclass(eq=False)
class Intrinsic(Symbolic):
    """A function of the tracer's that takes traced values, such as the method of a list.

    With `plain` it gets real lists for lists, and never a union.
    """

    name: str
    implementation: Callable[..., Any]
    plain: bool = False
    born: int = field(default_factory=now)  # it may hold values of the region that made it
    cls = types.BuiltinFunctionType
