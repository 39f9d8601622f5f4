"""What the models need and cannot say in Python. The tracer has its own version of each, in `python/model_hooks.py`."""

from __future__ import annotations

from collections.abc import Hashable


def hash_code(key: Hashable) -> int:
    """A number that is not negative, the same for equal keys, and whose low bits depend on all of the key."""
    return abs(hash((key,)))


def note_search() -> None:
    """Tell the cost model that keys are looked for, and so are likely to repeat."""


def require_statically(condition: bool, what: str, fix: str) -> None:
    """Refuse to compile unless the condition is known to hold on every path."""


def is_known(condition: bool) -> bool:
    """Whether the condition is known to hold on every path. It picks a shortcut, so False must always be right too."""
    return condition


def leave_to_python(what: str) -> None:
    """The call has come to something whose outcome depends on CPython's internals."""
    raise NotImplementedError(what)


def is_surely_same(pair: tuple[object, int] | None, key: Hashable) -> bool:
    """Whether the pair is known to start with this very key, on every path."""
    return pair is not None and pair[0] is key


def ask_for_index(original: dict[Hashable, object]) -> None:
    """The copy of this dict is searched, so it needs its slots."""
    raise NotImplementedError


def publish_export(table: object) -> None:
    """The copy of a dict has changed, so it must be exported on exit."""
