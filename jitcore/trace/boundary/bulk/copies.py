"""The steps that guards take to copy collections, and the parameters that they give."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from jitcore.ir.location import Origin
from jitcore.ir.types import I64, scalar_type
from jitcore.ir.values import EXTENT, Value, Var, const, dense, static
from jitcore.runtime.calling import abi, bulk, guards
from jitcore.runtime.calling.guards import Converted, Path
from jitcore.trace.boundary.parameters import Parameters
from jitcore.trace.boundary.places import Reached
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.slots import BEFORE_THE_CALL, Instance, Slot

if TYPE_CHECKING:
    from jitcore.trace.boundary.bulk.groups import Group
    from jitcore.trace.boundary.user_code import UserCode

# What a step takes for each item, in nanoseconds. An object's `__dict__` is made when it is first asked for.
_COSTS: dict[Callable[..., object], int] = {
    len: 0,
    **dict.fromkeys([list, bulk.dict_values, bulk.alike, bulk.numbers], 5),
    bulk.code_points: 70,
    bulk.namespaces: 250,
}
_KEYED_STEP, _PYTHON_STEP = 20, 50
# For each cell or character, where the step joins those of all the items:
_JOINING_COSTS: dict[Callable[..., object], int] = {bulk.code_points: 1, bulk.flattened: 10, bulk.flattened_items: 30}
INDEXING = 30  # of a key, in the table that stands for a dict


@dataclass
class Root:
    """A list or dict that is copied, with all that is reached through it."""

    length: int
    origin: Origin  # of its first use
    count: Value = field(default_factory=lambda: const(0))
    items: int = 0  # in the longest list that is reached, such as the cells of all its rows
    nanoseconds: int = 0


class Copies:
    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self.roots: dict[Path, Root] = {}
        self.groups: dict[Path, Group] = {}
        self.dicts: dict[int, CopiedDict] = {}
        self.arrays: dict[Path, Var] = {}  # the parameters, which share memory with nothing
        self.array_tables: dict[Var, list[Any]] = {}  # those that hold addresses, each with the arrays themselves
        self.unwatched: set[Value] = set()  # the columns that cannot be read again while the program runs
        self.distinct: list[tuple[Reached, Reached]] = []  # lists that `is` has taken to have no object in common
        self.callbacks: list[UserCode] = []
        self.is_shown_in_loop = False  # whether other code looks at the objects, time and again
        self.are_compared_in_nest = False  # with the originals, by a `while` loop inside another loop
        self._counts: dict[Path, Value] = {}
        self._steps: set[Path] = set()

    def open(self, collection: Reached, origin: Origin, snapshot: Callable[[Any], list[Any]] = list) -> Reached:
        """Start copying a collection, from a snapshot of its items that no other thread can change."""
        root = self.roots.setdefault(collection.path, Root(len(collection.obj), origin))
        items = self.step(collection, snapshot)
        root.count = self.count(items, collection.path)
        return items

    def step(self, source: Reached, convert: Callable[..., object], *args: Any, is_needed: bool = True) -> Reached:
        """Have the guards apply `convert` to the source. Without `is_needed`, only the example is computed."""
        path, known = Converted(source.path, convert, args), self._parameters.hints.converted
        if path not in known:
            try:
                known[path] = convert(source.obj, *args)
            except (AttributeError, OverflowError, TypeError):
                raise unlike_items() from None
        if is_needed and path not in self._steps:
            lists = source.obj if isinstance(source.path, guards.Pair) else [source.obj]
            size = 0 if convert is bulk.alone else sum(map(len, lists))
            self.charge(path, size, (_KEYED_STEP if dict in args[1:] else _COSTS.get(convert, _PYTHON_STEP)))
            if convert in _JOINING_COSTS:
                self.charge(path, len(known[path][0]), _JOINING_COSTS[convert])
            self._steps.add(path)
        return Reached(known[path], path)

    def combine(self, a: Reached, b: Reached, convert: Callable[..., object]) -> Reached:
        return self.step(Reached((a.obj, b.obj), guards.Pair(a.path, b.path)), convert)

    def require(self, source: Reached) -> None:
        """Guard that the steps which lead to it succeed, and that they say the same where they give a truth value."""
        is_answer = isinstance(source.obj, bool)
        self._parameters.guard(
            guards.Is(source.path, source.obj) if is_answer else guards.TypeIs(source.path, type(source.obj))
        )

    def charge(self, path: Path, items: int, nanoseconds: int) -> None:
        """So much for each item, to the collection that the path leads through."""
        if root := next((self.roots[x] for x in _ancestry(path) if x in self.roots), None):
            root.nanoseconds += items * nanoseconds
            root.items = max(root.items, items)

    # Parameters

    def count(self, items: Reached, key: Hashable = None) -> Value:
        """The length of a list. With a `key`, the hints may make it a constant."""
        inputs = self._parameters
        if items.path not in self._counts:
            if len(items.obj) == 0 or key in inputs.hints.fixed:
                inputs.guard(guards.Length(items.path, len(items.obj)))
                self._counts[items.path] = const(len(items.obj))
            else:
                word = inputs.read(self.step(items, len).path, abi.PythonScalar(int))
                self._counts[items.path] = count = inputs.parameter(I64, word, len(items.obj), EXTENT)
                inputs.fixable |= {} if key is None else {count: key}
        return self._counts[items.path]

    @property
    def total_count(self) -> Value:
        return sum(self._counts.values(), const(0))

    def array(self, made: Reached, *shape: Value) -> Var:
        """An array that a step makes. Its layout needs no check, and the steps give each the length of its list."""
        inputs, element = self._parameters, scalar_type(made.obj.dtype)
        if made.path not in self.arrays:
            word = inputs.read(made.path, abi.Array(element.dtype, len(shape)))
            self.arrays[made.path] = inputs.parameter(dense(element, shape), word, made.obj)
        return self.arrays[made.path]

    def require_length(self, items: Reached, count: Value) -> None:
        """Guard that a second copy from one dict has `count` items: another thread may have changed the dict."""
        inputs, own = self._parameters, self.count(items)
        if isinstance(count, Var) and isinstance(own, Var):
            inputs.guard(guards.WordsEqual(inputs.word_of(own), inputs.word_of(count)))
        else:
            inputs.guard(guards.Length(items.path, static(count) or 0))

    # Guards

    def split_guards(self) -> tuple[list[guards.Guard], list[guards.Guard]]:
        """The guards that copy nothing, and the rest. A call that fails a cheap one is spared the copying."""
        cheap, costly, words = list[guards.Guard](), list[guards.Guard](), set[int]()
        for guard in self._parameters.guards:
            path = getattr(guard, "path", None)
            is_costly = isinstance(path, Path) and any(x in self._steps for x in _ancestry(path))
            if is_costly and isinstance(guard, guards.Read):
                words.add(guard.word)
            is_costly |= (guard.a if isinstance(guard, guards.WordsEqual) else getattr(guard, "word", None)) in words
            (costly if is_costly else cheap).append(guard)
        return cheap, costly


@dataclass
class CopiedDict:
    source: Reached
    model: Instance
    is_changed: bool = False
    slot: Slot = field(default_factory=lambda: Slot(None, BEFORE_THE_CALL))  # names its note


def part(whole: Reached, *positions: int) -> Reached:
    """An item of the tuple that a step gives."""
    for k in positions:
        whole = Reached(whole.obj[k], guards.Item(whole.path, k))
    return whole


def unlike_items() -> Unsupported:
    return Unsupported("a long list or dict whose items are not of one form", "keep the data in arrays")


def _ancestry(path: Path) -> Iterator[Path]:
    yield path
    if isinstance(path, guards.Pair):
        yield from _ancestry(path.a)
    elif isinstance(path, Converted | guards.Item):
        yield from _ancestry(path.of)
