# mypy: disable-error-code="no-any-return"
"""Exceptions as values. One is built only when it leaves compiled code, so its parts are read off its recipe."""

from __future__ import annotations

from collections.abc import Sequence

from jitcore.ir.values import Value
from jitcore.runtime.calling import abi, error_helpers, sites
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Deferred, Traced, class_of, number

_LINKS = {"__cause__": error_helpers.with_cause, "__context__": error_helpers.with_context}


def of_check(error: type, site: sites.SiteInfo, payload: Sequence[Value]) -> Traced:
    """What a check raises when it fails."""

    def value(template: sites.Template, cls: type = object) -> Traced:
        if isinstance(template, sites.Constant):
            return template.value
        if isinstance(template, sites.Payload):
            leaf = site.leaves[template.position]
            return number(payload[template.position], leaf.type if isinstance(leaf, abi.PythonScalar) else None)
        assert isinstance(template, sites.Apply)
        args = tuple(map(value, template.args))
        return args if template.function is sites.make_tuple else Deferred(cls, template.function, *args)

    return value(site.template, error)


def linked(error: Traced, link: str, other: Traced) -> Deferred:
    """The error, with its `__cause__` or `__context__` set."""
    return Deferred(class_of(error), _LINKS[link], error, other)


def unlinked(error: Traced) -> Traced:
    return unlinked(error.args[0]) if isinstance(error, Deferred) and error.function in _LINKS.values() else error


def attribute(error: Deferred, name: str) -> Traced | None:
    """None is a value here: what cannot be known is refused."""
    if error.function is _LINKS.get(name):
        return error.args[1]
    if error.function is error_helpers.with_cause and name == "__suppress_context__":
        return True
    if error.function in _LINKS.values() and isinstance(inner := error.args[0], Deferred):
        return attribute(inner, name)
    if error.function is error.cls or error.function is sites.make_error:
        is_plain = all(base.__module__ == "builtins" or "__init__" not in vars(base) for base in error.cls.__mro__)
        if is_plain and name in ("__cause__", "__suppress_context__"):
            return None if name == "__cause__" else False
        if is_plain and name == "args" and not issubclass(error.cls, OSError):
            if error.function is sites.make_error:
                return (Deferred(str, str, error),)
            if not any(class_of(arg) is object for arg in error.args):
                return error.args
    raise Unsupported(f"the attribute {name!r} of an exception")
