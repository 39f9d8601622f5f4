"""The site table: for each place where compiled code talks to Python, what Python does there.

Object code holds only a site's number. The site says how its payload is boxed, and holds a template: a tree
that builds a result, an exception or a call from the boxed values.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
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
        namespace: dict[str, Any] = {"__name__": __name__}
        lines, results = ["def build(*payload):"], dict[Template, str]()

        def constant(value: object) -> str:
            namespace[name := f"constant_{len(namespace)}"] = value  # so that no text of the user's becomes code
            return name

        def write(node: Template) -> str:
            if isinstance(node, Constant):
                return constant(node.value)
            if isinstance(node, Payload):
                return f"payload[{node.position:d}]"
            assert isinstance(node, Apply)
            if node not in results:
                args = [*map(write, node.args), *(f"**{{{constant(k)}: {write(v)}}}" for k, v in node.keywords.items())]
                results[node] = f"result_{len(results)}"
                lines.append(f"{results[node]} = {constant(node.function)}({', '.join(args)})")
            return results[node]

        lines.append(f"return {write(self)}")
        exec("\n    ".join(lines), namespace)
        function: Callable[..., Any] = namespace.pop("build")
        return function


class Constant(Template, eq=False):
    value: Any


class Payload(Template, eq=False):
    position: int


class Apply(Template, eq=False):
    """A node that appears twice in a tree is built once, so that one list returned twice is one list."""

    function: Callable[..., Any]
    args: Sequence[Template]
    keywords: dict[str, Template] = field(default_factory=dict)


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
    values = [column.tolist() if plain else list(column) for plain, column in zip(python, columns, strict=True)]
    return values[0] if isinstance(element, Payload) else [element.build(*row) for row in zip(*values, strict=True)]


def make_error(cls: type[BaseException], message: str, *details: object) -> BaseException:
    return cls(message.format(*details))


def choose(tag: int, *options: Any) -> Any:
    return options[tag]


def join_text(*parts: str) -> str:
    return "".join(parts)


def throw(error: BaseException | type[BaseException]) -> NoReturn:
    raise error
