"""Exceptions as values. One is built only when it leaves compiled code, so its parts are read off its recipe."""

from __future__ import annotations

import builtins
import itertools
import operator
from collections.abc import Callable, Mapping, Sequence

from jitcore.ir.values import Value
from jitcore.runtime.calling import abi, error_helpers, sites, tracebacks
from jitcore.trace.boundary import python_calls
from jitcore.trace.control import flow
from jitcore.trace.core import abstract, lookup
from jitcore.trace.core.context import current
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import Entries, Instance
from jitcore.trace.core.values import Deferred, Traced, class_of, number

_LINKS: dict[str, Callable[..., BaseException]] = {
    "__cause__": error_helpers.with_cause,
    "__context__": error_helpers.with_context,
    "__traceback__": tracebacks.as_caught,
}
_UNLINKED = {"__cause__": None, "__suppress_context__": False}

# The built-in classes whose instances hold nothing but their arguments.
_PLAIN = frozenset(
    cls
    for cls in vars(builtins).values()
    if isinstance(cls, type) and issubclass(cls, BaseException) and cls.__basicsize__ <= Exception.__basicsize__
)


def of_check(error: type, site: sites.SiteInfo, payload: Sequence[Value]) -> Traced:
    """What a check raises when it fails."""

    def value(template: sites.Template, cls: type = object) -> Traced:
        if isinstance(template, sites.Constant):
            constant: Traced = template.value
            return constant
        if isinstance(template, sites.Payload):
            leaf = site.leaves[template.position]
            return number(payload[template.position], leaf.type if isinstance(leaf, abi.PythonScalar) else None)
        assert isinstance(template, sites.Apply)
        args = tuple(map(value, template.args))
        return args if template.function is sites.make_tuple else Deferred(cls, template.function, *args)

    return value(site.template, error)


def linked(error: Traced, link: str, other: Traced) -> Deferred:
    """The error, with its `__cause__`, `__context__` or `__traceback__` set."""
    return Deferred(class_of(error), _LINKS[link], error, other)


def caught(error: Traced) -> Traced:
    """The error that is being raised, as a handler in the present frame sees it."""
    trace = current()
    *callers, _ = ((x.file, x.line, x.function, x.span) for x in trace.position.origin("").stack())
    frames = [(x.file, x.line, x.function, x.span) for x in trace.b.loc[0].stack()]
    # A manager's generator catches errors from the body of its `with`, with which it shares fewer callers.
    shared = sum(itertools.takewhile(bool, map(operator.eq, callers, frames[:-1])))
    return linked(error, "__traceback__", tuple(frames[shared:]))


def uncaught(error: Traced) -> Traced:
    return error.args[0] if isinstance(error, Deferred) and error.function is tracebacks.as_caught else error


def unlinked(error: Traced) -> Traced:
    return unlinked(error.args[0]) if isinstance(error, Deferred) and error.function in _LINKS.values() else error


def construct(cls: type[BaseException], args: Sequence[Traced], keywords: Mapping[str, Traced]) -> Traced:
    """An `__init__` of the user's is inlined if it can be, so that a handler can read what it stores."""

    def inlined() -> Traced:
        error = Instance(cls, Entries({"args": tuple(args)}))
        abstract.call(abstract.special_method(error, "__init__"), args, keywords)
        return error

    def later(reason: Unsupported | None = None) -> Traced:
        if keywords:
            raise reason or Unsupported(f"making a {cls.__name__} with keywords")
        return python_calls.deferred(cls, cls, *args)

    is_plain = all(base in _PLAIN for base in cls.__mro__[:-1] if lookup.is_built_in(base))
    if is_plain and lookup.member(cls, "__init__").is_users and not lookup.member(cls, "__new__").is_users:
        return flow.first_that_compiles(inlined, later)
    return later()


@implements(*(vars(cls)["__init__"] for cls in _PLAIN if "__init__" in vars(cls)), raw=True)
def _initialize(error: Traced, /, *args: Traced) -> None:
    if not isinstance(error, Instance):
        raise refuse("initialising", error)
    abstract.store_attribute(error, "args", args)


def owns_attribute(x: Traced, name: str) -> bool:
    """Whether this module, and not the ordinary look-up, gives that attribute of `x`."""
    is_ours = isinstance(x, Deferred) or (isinstance(x, Instance) and name == "args")
    return is_ours and name != "__class__" and issubclass(class_of(x), BaseException)


def attribute(error: Traced, name: str) -> Traced:
    if isinstance(error, Instance) and name == "args":
        return current().inputs.contents(error).values[name]
    if isinstance(error, Deferred) and error.function in _LINKS.values():
        if error.function is error_helpers.with_cause and name == "__suppress_context__":
            return True
        is_linked = error.function is _LINKS.get(name) and name != "__traceback__"
        return error.args[1] if is_linked else abstract.get_attribute(error.args[0], name)
    cls = class_of(error)
    if isinstance(error, Deferred) and all(base in _PLAIN or _adds_nothing(base) for base in cls.__mro__[:-1]):
        if name in _UNLINKED:
            return _UNLINKED[name]
        if name == "args" and error.function is sites.make_error:
            return (Deferred(str, str, error),)
        if name == "args" and error.function is cls and not any(class_of(arg) is object for arg in error.args):
            return error.args
    raise Unsupported(f"the attribute {name!r} of an exception")


def _adds_nothing(cls: type) -> bool:
    return not lookup.is_immutable(cls) and vars(cls).keys().isdisjoint(["__init__", "__new__", "args"])
