"""The site table: for each place where compiled code talks to Python, what Python does there.

Object code holds only a site's number. The site says how its payload is boxed, and holds a template: a tree
that builds a result, an exception or a call from the boxed values.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import field
from typing import Any, NoReturn

from jitcore.ir.location import Origin
from jitcore.runtime.calling.abi import Leaf
from jitcore.runtime.calling.guards import Guard
from jitcore.utils import locks
from jitcore.utils.records import Record


class NeedsPython(OverflowError):
    """A Python number left the range or the type that the compiled code holds it in."""


class Template(Record, eq=False):
    @locks.cached_property
    def build(self) -> Callable[..., Any]:
        """A function of the boxed values. Walking the tree instead would take longer than most library calls do."""
        source = _Source(self)
        return source.function([*source.lines, f"return {source.result}"])

    @locks.cached_property
    def build_each(self) -> Callable[..., Any]:
        """A function of a list for each boxed value, which gives the list of the results."""
        source = _Source(self)
        body = (f"    {line}" for line in [*source.lines, f"rows.append({source.result})"])
        return source.function(["rows = []", "for payload in zip(*payload, strict=True):", *body, "return rows"])


class Constant(Template, eq=False):
    value: Any


class Payload(Template, eq=False):
    position: int


class Apply(Template, eq=False):
    """A node that appears twice in a tree is built once, so that one list returned twice is one list."""

    function: Callable[..., Any]
    args: Sequence[Template]
    keywords: dict[str, Template] = field(default_factory=dict)


class _Source:
    """The statements that compute a template from the tuple `payload`. Displays take a fraction of a call's time."""

    def __init__(self, template: Template) -> None:
        self._namespace: dict[str, Any] = {"__name__": __name__}
        self._results: dict[Template, str] = {}
        self.lines: list[str] = []
        self.result = self._value(template)

    def function(self, lines: Sequence[str]) -> Callable[..., Any]:
        exec("\n    ".join(["def build(*payload):", *lines]), self._namespace)
        function: Callable[..., Any] = self._namespace.pop("build")
        return function

    def _constant(self, value: object) -> str:
        self._namespace[name := f"constant_{len(self._namespace)}"] = value  # so no text of the user's becomes code
        return name

    def _value(self, node: Template) -> str:
        if isinstance(node, Constant):
            return self._constant(node.value)
        if isinstance(node, Payload):
            return f"payload[{node.position:d}]"
        assert isinstance(node, Apply)
        if node not in self._results:
            args = [*map(self._value, node.args)]
            args += [f"**{{{self._constant(k)}: {self._value(v)}}}" for k, v in node.keywords.items()]
            self._results[node] = f"result_{len(self._results)}"
            self.lines += self._assignment(self._results[node], node, args)
        return self._results[node]

    def _assignment(self, name: str, node: Apply, args: list[str]) -> list[str]:
        listed = "".join(f"{arg}, " for arg in args)
        if node.function is make_tuple or node.function is make_list:
            return [f"{name} = ({listed})" if node.function is make_tuple else f"{name} = [{listed}]"]
        if node.function is make_dict and isinstance(keys := node.args[0], Constant):
            pairs, absent = list(zip(map(self._constant, keys.value), args[1:], strict=True)), self._constant(Absent)
            display = ", ".join(f"{key}: {value}" for key, value in pairs)
            return [f"{name} = {{{display}}}", *(f"if {value} is {absent}: del {name}[{key}]" for key, value in pairs)]
        return [f"{name} = {self._constant(node.function)}({listed})"]


class SiteInfo(Record, eq=False):
    """`guards` check and unbox the result of a library call."""

    origin: Origin
    leaves: tuple[Leaf, ...]
    template: Template
    guards: tuple[Guard, ...] = ()

    def __call__(self, *payload: object) -> Any:
        return self.template.build(*payload)


class Absent:
    """The marker for an unbound variable, or for a key that a dict lacks on the path that was taken."""


# What templates apply


def make_tuple(*items: object) -> tuple[Any, ...]:
    return items


def make_list(*items: object) -> list[Any]:
    return list(items)


def make_dict(keys: Sequence[object], *values: object) -> dict[Any, Any]:
    return {key: value for key, value in zip(keys, values, strict=True) if value is not Absent}


def make_named_tuple(cls: type[tuple[Any, ...]], *items: object) -> tuple[Any, ...]:
    return tuple.__new__(cls, items)


def make_instance(cls: Any, attributes: dict[str, Any]) -> Any:
    instance = cls.__new__(cls)
    for name, value in attributes.items():
        object.__setattr__(instance, name, value)
    return instance


def make_rows(element: Template, python: Sequence[bool], *columns: Any) -> list[Any]:
    """A list from one array for each number in an element. `python` marks the columns of Python numbers."""
    if type(element) is Payload and python[0]:  # the commonest, which is often short
        numbers: list[Any] = columns[0].tolist()
        return numbers
    values = [column.tolist() if plain else list(column) for plain, column in zip(python, columns, strict=True)]
    if (
        isinstance(element, Apply)
        and element.function is choose
        and not any(isinstance(x, Apply) for x in element.args)
    ):
        tags, *options = (_column(x, values) for x in element.args)
        return list(map(operator.getitem, zip(*options, strict=False), tags))
    rows: list[Any] = values[0] if isinstance(element, Payload) else element.build_each(*values)
    return rows


def _column(node: Template, values: Sequence[list[Any]]) -> Iterable[Any]:
    if isinstance(node, Payload):
        return values[node.position]
    assert isinstance(node, Constant)
    return itertools.repeat(node.value)


def make_error(cls: type[BaseException], message: str, *details: object) -> BaseException:
    return cls(message.format(*details))


def choose(tag: int, *options: Any) -> Any:
    return options[tag]


def join_text(*parts: str) -> str:
    return "".join(parts)


def throw(error: BaseException | type[BaseException]) -> NoReturn:
    raise error
