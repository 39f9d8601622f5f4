"""pandas' settings, and its indexes, which compiled code compares and passes on but never looks into."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from jitcore.ir.values import Value
from jitcore.runtime.calling import guards, labelled
from jitcore.runtime.calling.guards import Attribute, Converted, Equals, Item, Known
from jitcore.runtime.calling.sites import Template
from jitcore.trace.boundary.boxing import Boxer
from jitcore.trace.control.iteration import Indexed
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.lookup import is_library_class
from jitcore.trace.core.models import Unknown
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Number, Opaque, Traced, as_number, number, value_of
from jitcore.trace.core.wrappers import Wrapper, unwraps
from jitcore.trace.labelled import base

_UNEQUAL = "pandas objects whose indexes differ"


def pandas() -> Any:
    return sys.modules["pandas"]


def option(group: str, name: str) -> Any:
    """The value of one of pandas' options, guarded. None if this version has none of that name."""
    options = pandas()._config.config._global_config[group]
    if name in options:
        current().inputs.guard(Equals(Item(Known(options), name), options[name]))
    return options.get(name)


def _version() -> tuple[int, ...]:
    return tuple(map(int, pandas().__version__.split(".")[:2]))


def copies_on_write() -> bool:
    return _version() >= (3, 0) or option("mode", "copy_on_write") is True


def is_class(cls: object, *names: str) -> bool:
    """Whether `cls` is one of these pandas classes, in a version and with settings that are modelled."""
    if not any(is_library_class(cls, "pandas", name) for name in names) or not (2, 1) <= _version() < (4, 0):
        return False
    if _version() >= (3, 0):
        return True
    is_usual = option("mode", "data_manager") == "block" and option("mode", "copy_on_write") != "warn"
    return is_usual and not option("mode", "use_inf_as_na")


@dataclass(eq=False)
class Index(Wrapper):
    """A pandas index: `source`, a new object for it if `is_view`, or with no source a default RangeIndex."""

    source: Opaque | None
    count: Number
    is_default: bool
    is_view: bool = False

    @property
    def cls(self) -> type:
        return self.source.cls if self.source else type(pandas().RangeIndex(0))

    @property
    def label(self) -> tuple[bool, bool]:
        return self.is_default, self.is_view

    @property
    def parts(self) -> tuple[Traced, ...]:
        return self.source, self.count

    @classmethod
    def from_parts(cls, label: tuple[bool, bool], parts: Sequence[Any]) -> Self:
        return cls(parts[0], parts[1], *label)

    def box(self, boxer: Boxer) -> Template:
        if self.source and not self.is_view:
            return boxer.box(self.source)
        return boxer.apply(labelled.make_index, self.source, self.count, self.is_view)

    def length(self) -> Traced:
        return self.count

    def attribute(self, name: str) -> Traced:
        known: dict[str, Traced] = {"size": self.count, "shape": (self.count,), "__class__": self.cls}
        return known[name] if name in known else super().attribute(name)

    def items(self) -> Indexed:
        return Indexed(value_of(self.count), self.label_at)

    def label_at(self, position: Value) -> Traced:
        if self.is_default:
            return number(position, int)
        assert self.source is not None
        return Label(self.source, number(position, int))

    def position_of(self, label: Label) -> Value:
        found = base.example_of(self.source)
        if not (self.source and found and self.source.value is label.source.value):
            raise Unsupported("a look-up by a label of another index", "use .iloc")
        if not base.passes(labelled.has_unique_labels, *found):
            raise Unsupported(
                "a look-up by label in an index that is not of distinct ints, strings or dates", "use .iloc"
            )
        return value_of(label.position)

    def expect_same(self, other: Index) -> None:
        base.expect(builder().apply("equal", value_of(self.count), value_of(other.count)), _UNEQUAL)
        if not (self.is_default and other.is_default):
            if not (self.source and other.source):
                base.expect(value_of(False), _UNEQUAL)
            else:
                base.expect_agreement(labelled.same_index, self.source, other.source, _UNEQUAL)


@dataclass(eq=False)
class Label(Wrapper):
    """An item of an index other than the default one. It can be passed on, and finds its own row again."""

    source: Opaque
    position: Number

    cls = Unknown
    label = None
    description = "a label of an index"

    @property
    def parts(self) -> tuple[Traced, ...]:
        return self.source, self.position

    @classmethod
    def from_parts(cls, label: None, parts: Sequence[Any]) -> Self:
        return cls(*parts)

    def box(self, boxer: Boxer) -> Template:
        return boxer.apply(labelled.label_at, *self.parts)


def read_index(index: Any, path: guards.Path, count: Number | None = None) -> Index:
    inputs, numbers = current().inputs, Attribute(path, "_range")
    inputs.guard(guards.TypeIs(path, type(index)))
    quicker = Equals(Attribute(numbers, "start"), 0), Equals(Attribute(numbers, "step"), 1)
    is_default = type(index) is pandas().RangeIndex and base.passes(
        labelled.is_default, index, path, [*quicker, guards.Is(Attribute(path, "_name"), None)]
    )
    count = as_number(inputs.lift(len(index), Converted(path, len))) if count is None else count
    return Index(base.handle(index, path), count, is_default)


@unwraps
def _unwrap(value: Any, path: guards.Path) -> Index | None:
    return read_index(value, path) if is_class(type(value), "Index", "RangeIndex", "DatetimeIndex") else None
