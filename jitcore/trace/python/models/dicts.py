"""`dict`, where keys are computed at run time, and its subclasses in `collections`."""

from __future__ import annotations

import collections
from collections.abc import Callable, Hashable, Iterator
from typing import Any, ClassVar

from jitcore.runtime.calling import container_helpers
from jitcore.trace.core.models import Export, Model
from jitcore.trace.python.models.hash_table import Table

_ENTRIES = ("_keys", "_values", "_codes")


class Dict(Table):
    stands_for: ClassVar[type] = dict
    export = Export(container_helpers.dict_of_table, _ENTRIES)

    def __init__(self, source: Any = (), /, **keywords: Any) -> None:
        Table.__init__(self)
        self.update(source, **keywords)

    def __missing__(self, key: Hashable) -> Any:
        raise KeyError(key)

    def __getitem__(self, key: Hashable) -> Any:
        entry = self._find(key)
        return self._values[entry] if entry >= 0 else self.__missing__(key)

    def __setitem__(self, key: Hashable, value: Any) -> None:
        self._put(key, value)

    def __delitem__(self, key: Hashable) -> None:
        self.pop(key)

    def get(self, key: Hashable, default: Any = None, /) -> Any:
        entry = self._find(key)
        return self._values[entry] if entry >= 0 else default

    def setdefault(self, key: Hashable, default: Any = None, /) -> Any:
        if key not in self:
            self._put(key, default)
        return self[key]

    def pop(self, key: Hashable, /, *default: Any) -> Any:
        if len(default) > 1:
            raise TypeError("pop expected at most 2 arguments")
        entry = self._find(key)
        if entry >= 0:
            self._remove(entry)
            return self._values[entry]
        if not default:
            raise KeyError(key)
        return default[0]

    def update(self, source: Any = (), /, **keywords: Any) -> None:
        given = source
        if isinstance(source, dict):
            given = source.items()
        elif hasattr(source, "keys"):
            given = ((key, source[key]) for key in source.keys())  # noqa: SIM118 - that is the protocol
        for pairs in (given, keywords.items()):
            for key, value in pairs:
                self._put(key, value)

    def copy(self) -> Dict:
        return Dict(self)

    def __iter__(self) -> Iterator[Any]:
        for entry in self._entries():
            yield self._keys[entry]

    def keys(self) -> Keys:
        return Keys(self)

    def values(self) -> Values:
        return Values(self)

    def items(self) -> Items:
        return Items(self)


class _View(Model):
    def __init__(self, of: Dict) -> None:
        self._of = of

    def __len__(self) -> int:
        return len(self._of)


class Keys(_View):
    stands_for: ClassVar[type] = type({}.keys())

    def __iter__(self) -> Iterator[Any]:
        return iter(self._of)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._of


class Values(_View):
    stands_for: ClassVar[type] = type({}.values())

    def __iter__(self) -> Iterator[Any]:
        for entry in self._of._entries():
            yield self._of._values[entry]


class Items(_View):
    stands_for: ClassVar[type] = type({}.items())

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        for entry in self._of._entries():
            yield self._of._keys[entry], self._of._values[entry]

    def __contains__(self, pair: Any) -> bool:
        if not isinstance(pair, tuple) or len(pair) != 2:
            return False
        entry = self._of._find(pair[0])
        return entry >= 0 and pair[1] in [self._of._values[entry]]


class DefaultDict(Dict):
    stands_for = collections.defaultdict
    export = Export(container_helpers.defaultdict_of_table, ("default_factory", *_ENTRIES))

    def __init__(self, factory: Callable[[], Any] | None = None, source: Any = (), /, **keywords: Any) -> None:
        if factory is not None and not callable(factory):
            raise TypeError("first argument must be callable or None")
        self.default_factory = factory
        Dict.__init__(self, source, **keywords)

    def __missing__(self, key: Hashable) -> Any:
        if self.default_factory is None:
            raise KeyError(key)
        value = self.default_factory()
        self._put(key, value)
        return value

    def copy(self) -> DefaultDict:
        return DefaultDict(self.default_factory, self)


class Counter(Dict):
    stands_for = collections.Counter
    export = Export(container_helpers.counter_of_table, _ENTRIES)

    def __missing__(self, key: Hashable) -> int:
        return 0

    def __delitem__(self, key: Hashable) -> None:
        self.pop(key, None)

    def update(self, source: Any = None, /, **keywords: Any) -> None:
        if isinstance(source, collections.abc.Mapping):
            was_empty = not self
            for key, count in source.items():
                self._put(key, count if was_empty else count + self[key])
        elif source is not None:
            for key in source:
                self._put(key, self[key] + 1)
        if keywords:
            self.update(keywords)

    def total(self) -> Any:
        return sum(self.values())

    def most_common(self, n: int | None = None) -> list[tuple[Any, Any]]:
        ranked = sorted(self.items(), key=lambda item: item[1], reverse=True)
        return ranked if n is None else ranked[: max(n, 0)]

    def copy(self) -> Counter:
        return Counter(self)
