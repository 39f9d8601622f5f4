"""A caller's large collections: of arrays, rows, objects and dicts, and dicts of those."""

import contextlib
import dataclasses
import datetime
import decimal
import enum
import io
import types

import numpy as np
import pytest

import jitcore
from jitcore.driver.adapter import Adapter
from jitcore.ir import ops
from jitcore.runtime.calling.guards import Converted
from jitcore.runtime.entry import MISS, Variant
from jitcore.trace import tracer
from jitcore.trace.boundary import outside_lists, outside_state
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.tracer import Refused, trace
from tests.support.interpreted import interpreted

LENGTH = 20


@pytest.fixture(autouse=True)
def long_collections_cannot_be_read_item_by_item(monkeypatch):
    for module in (outside_lists, outside_state, tracer):
        monkeypatch.setattr(module, "MAX_ITEMS", 16)
    for module in (outside_lists, outside_state):
        monkeypatch.setattr(module, "SHORT_TABLE", 16)


def snapshot(x, seen):
    """All that a program could tell about a value, with the sharing in it."""
    if isinstance(x, tuple):
        return type(x), [snapshot(item, seen) for item in x]
    if isinstance(x, int | float | str | bytes | datetime.date | decimal.Decimal | enum.Enum | np.generic | None):
        return type(x), repr(x)
    if id(x) in seen:
        return seen[id(x)]
    seen[id(x)] = len(seen)
    if isinstance(x, np.ndarray):
        return x.dtype, x.tolist()
    if isinstance(x, list):
        return [snapshot(item, seen) for item in x]
    slots = {name: getattr(x, name) for name in getattr(x, "__slots__", ())}
    entries = x if isinstance(x, dict) else getattr(x, "__dict__", slots)
    return type(x), [(key, snapshot(value, seen)) for key, value in entries.items()]


def outcome(function, args):
    try:
        result = function(*args)
    except (AttributeError, LookupError, RuntimeError, ZeroDivisionError) as error:
        result = type(error).__name__
    return snapshot((result, args), {})


def arguments(build, n=LENGTH):
    return built if isinstance(built := build(n), tuple) else (built,)


PROGRAMS = {}


def given(*builders):
    def register(fn):
        PROGRAMS.update({f"{fn.__name__}-{k}": (fn, build) for k, build in enumerate(builders)})
        return fn

    return register


# Arrays


def tracks(n):
    return [np.arange(2.0 * (k % 4 + 1)).reshape(-1, 2) * k for k in range(n)]


def overlapping(n):
    whole = np.arange(n + 5.0)
    return [whole[k : k + 5 : 1 + k % 2] for k in range(n)], whole


@given(tracks, lambda n: [np.asfortranarray(x) for x in tracks(n)])
def measures_arrays(tracks):
    return [np.abs(np.diff(x, axis=0)).sum() for x in tracks], max(tracks, key=len), tracks[len(tracks) // 2] * 2


@given(overlapping)
def changes_arrays_that_overlap(parts, whole):
    total = 0.0
    for part in parts:
        part += whole[3:6].sum()
        part[1:] += whole[: len(part) - 1]
        total += whole[4]
    return total


@given(lambda n: [(x, k) for k, x in enumerate(tracks(n))])
def reads_arrays_in_tuples(pairs):
    return sum(x[0, 1] * weight for x, weight in pairs)


# Strings


def words(n):
    return [f"{'ab' * (k % 3)}{k % 7}é" * (k % 4) for k in range(n)]


@given(words, lambda n: [word.encode() for word in words(n)])
def reads_strings(words):
    counts = {}
    for word in words:
        counts[word[:2]] = counts.get(word[:2], 0) + len(word)
    return counts, max(words, key=len), [word for word in words if word == words[5]]


@given(lambda n: (dict.fromkeys(words(4 * n)[::2], 0), words(n)))
def counts_strings(counts, words):
    for word in words:
        counts[word] = counts.get(word, 0) + 1


def prices(n):
    return [(datetime.date(2020, 1, 1 + k % 28), decimal.Decimal(k % 2), k % 7 / 2) for k in range(n)]


@given(prices)
def passes_dates_on(rows):
    return [day for day, _, price in rows if price > 2], max(rows, key=lambda row: row[2])


@pytest.mark.parametrize(
    "use", [bool, lambda x: x == x + 0, lambda x: x in (1, 2), lambda x: x.real, lambda x: {x: 1}, np.asarray, float]
)
def test_values_that_are_passed_on_are_not_guessed_at(use):
    def uses(rows):
        return [use(row[1]) for row in rows]

    with pytest.raises(Refused):
        trace(uses, [prices(LENGTH)], {}, SizeHistory(True))


# Rows


def grid(n):
    return [[float(i * j % 7) for j in range(i % 3 + 1)] for i in range(n)]


def shared_rows(n):
    return [[1.0, 2.0], [3.0]] * (n // 2)


@given(grid, shared_rows)
def writes_cells(grid):
    for i in range(1, len(grid)):
        grid[i][-1] += grid[i - 1][0]
    return grid[1], [row for row in grid if row[0] > 1], grid[2] is grid[4]


@given(grid)
def widens_cells_and_fails(grid):
    for row in grid:
        row[0] = 1 if row[0] < 3 else None
        row[len(grid) // 10 - len(row)] = 0.5


@given(lambda n: [[[i, j] for j in range(i % 3)] for i in range(n)])
def goes_three_deep(cube):
    for plane in cube:
        for row in plane:
            row[0] += sum(row)


@given(lambda n: [[] for _ in range(n)], lambda n: [[]] * n)
def appends_to_rows(buckets):
    for k in range(50):
        buckets[k * k % len(buckets)].append((k, k / 2))


@given(lambda n: (rows := grid(n), rows[::-1]))
def reaches_rows_in_two_ways(first, second):
    for a, b in zip(first, second, strict=True):
        a[0] += b[0]


# Objects


class Phase(enum.Enum):
    SOLID, LIQUID = 1, 2


class Particle:
    def __init__(self, k):
        self.x, self.v, self.name, self.unused = k / 3, k % 5 or 0.5, f"p{k}", {k}
        self.kind, self.phase, self.partner = "ab"[k % 2], Phase(1 + k % 3 // 2), None
        self.state, self.history = np.array([k, 1.0]), []

    def advance(self, dt):
        self.x += self.v * dt
        self.state += dt * self.state[::-1]


class Heavy(Particle):
    def advance(self, dt):
        super().advance(dt / 2)


@dataclasses.dataclass(slots=True)
class Point:
    x: float
    y: int


def particles(n):
    return [Particle(k) for k in range(n)]


def springs(n):
    ends = particles(n)
    return [types.SimpleNamespace(a=ends[k % 7], b=ends[k * 3 % n]) for k in range(n)], ends


@given(particles, lambda n: particles(3) * 7, lambda n: [(Particle, Heavy)[k % 2](k) for k in range(n)])
def advances(particles):
    for _ in range(2):
        for p in particles:
            p.advance(0.25)


@given(particles)
def finds_partners(particles):
    for p in particles:
        for other in particles:
            if other is not p and (p.partner is None or abs(other.x - p.x) < abs(p.partner.x - p.x)):
                p.partner = other
    return max(particles, key=lambda p: p.v).name


@given(particles)
def uses_options(particles):
    for p in particles:
        if p.kind == "a" and p.phase is Phase.SOLID:
            p.phase, p.energy = Phase.LIQUID, {"a": 1.0, "b": 2.0}[p.kind]
    return [p for p in particles if hasattr(p, "energy")]


@given(particles)
def adds_two_attributes(particles):
    for p in particles:
        if p.v > 2:
            p.first = 1
        p.second = p.first = 2


@given(particles)
def rebinds_arrays(particles):
    for p in particles:
        p.state = p.state * 2
        p.state += particles[0].state
        p.history.append(p.x)


@given(particles)
def reorders(particles):
    particles.sort(key=lambda p: p.v)
    particles[0], particles[1] = particles[1], particles.pop()
    for k, p in enumerate(particles):
        p.x = p.x + k


@given(springs)
def pulls_springs(springs, ends):
    for s in springs:
        s.a.x, s.b.x = s.b.x + 1, s.a.x - 1
    return sum(p.x for p in ends)


@given(lambda n: (items := particles(n), items[3]), lambda n: (particles(n), Particle(2)))
def follows_a_leader(particles, leader):
    for p in particles:
        if p is not leader:
            leader.x += p.x
        p.x /= 2


@given(lambda n: [Point(k / 2, k) for k in range(n)])
def writes_slots_until_an_error(points):
    for p in points:
        p.x = p.x / (p.y - 9)


@given(lambda n: [Point(k / 2, k) for k in range(n)])
def shows_objects(points):
    lengths = 0
    for p in points:
        lengths += len(f"{points[0]}")
        points[0].y += p.y * 1000
    return lengths


# Dicts


def records(n):
    return [{"price": k / 4, "count": k, "unit": "kg"} for k in range(n)]


@given(records, lambda n: [x | {"rebate": 0.5} if x["count"] % 3 else x for x in records(n)])
def totals_records(records):
    for x in records:
        x["total"] = x["price"] * x["count"] - x.get("rebate", 0)
    return records[3]


@given(records)
def copies_records(records):
    return sum(len(x) + len({**x, "more": 1}) for x in records), [dict(x) for x in records]


def graph(n):
    return {k * 3: [(k + j) % n * 3 for j in range(k % 3 + 1)] for k in range(n)}


@given(graph)
def searches(graph):
    seen, pending = {0: 0}, [0]
    while pending:
        node = pending.pop()
        for other in graph[node + 3 if node + 3 in graph else 0]:
            if other not in seen:
                seen[other] = seen[node] + 1
                pending.append(other)
    return seen, len(graph), graph


@given(lambda n: {(k, k % 3): (k, k / 2) for k in range(n)}, lambda n: {f"k{k}": (k, k / 2) for k in range(n)})
def follows_keys(table):
    return sum(table[key][1] for key in table), sum(x[0] for x in table.values())


USES_OF_KEYS = [
    lambda table, key, last: table[last],
    lambda table, key, last: key,
    lambda table, key, last: (key is None, isinstance(key, int), bool(key), key == last, key in (1, 2)),
    lambda table, key, last: f"{key}",
    lambda table, key, last: table,
]


@pytest.mark.parametrize("use", USES_OF_KEYS)
def test_keys_are_copied_once_anything_looks_at_them(use):
    def walks(table):
        last = 0
        for key in table:
            if table[key] > 8:
                return use(table, key, last)
            last = key

    table = {k: k / 2 for k in range(LENGTH)}
    assert interpreted(walks)(table) == walks(table)


def test_keys_that_only_lead_to_values_may_be_anything():
    table = {frozenset([k]): (k, k / 2) for k in range(LENGTH)}
    assert interpreted(follows_keys)(table) == follows_keys(table)


@given(lambda n: {k: k for k in range(n)}, lambda n: {}, lambda n: {1: 0.5})
def counts(table):
    for k in range(40):
        table[k * k % 31] = table.get(k * k % 31, 0) + 1


@given(lambda n: {k: k / 2 for k in range(n)})
def misses_a_key(table):
    for k in range(30):
        table[k] *= 2


@given(lambda n: {k: k for k in range(n)})
def grows_while_iterated(table):
    for key in table:
        table[key + 100] = 0


@given(lambda n: dict(enumerate(particles(n))))
def reaches_objects_by_key(table):
    for key, p in table.items():
        p.x += table[key // 2].x


@given(lambda n: {u: {v: v / 2 for v in range(u % 4)} for u in range(n)})
def walks_dicts_of_dicts(graph):
    total = 0.0
    for u in graph:
        total += sum(v * w for v, w in graph[u].items()) + len(graph[u]) + graph[u].get(u % 3, -1) + (1 in graph[u])
        total += sum(graph[u][v] for v in graph[u]) + (u // 5 in graph[u])
    return total


@given(lambda n: [(k, k / 2) for k in range(5 * n)])
def shifts_both_ways(items):
    for k in range(6):
        items.insert(k * 7, items.pop(0))
        items.append(items.pop(k * 3))
    queues = [[k] for k in range(len(items) // 50)]
    for k in range(30):
        items.insert(0, (k, items.pop()[1]))
        queues[k % 2].insert(0, k)
        queues[k % 2].append(queues[k % 2].pop(0) if k % 3 else -k)
    return items[:3], queues


@given(lambda n: ({f"k{k}": p for k, p in enumerate(particles(n))}, [(f"a{k}", f"b{k}") for k in range(n)]))
def moves_references(table, pairs):
    last = table["k5"]
    for key in table:
        table[key], last = last, table[key]
    pairs[1] = pairs[len(table) // 2]
    return list(table), [a for a, _ in pairs]


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(name):
    fn, build = PROGRAMS[name]
    assert outcome(interpreted(fn), arguments(build)) == outcome(fn, arguments(build))


@pytest.mark.parametrize(
    "name", ["changes_arrays_that_overlap-0", "advances-0", "writes_cells-1", "counts-0", "shifts_both_ways-0"]
)
def test_one_program_serves_all_lengths(name):
    fn, build = PROGRAMS[name]
    compiled = jitcore.jit(fn, strict=True, size_optimizations=False)
    for n in (LENGTH, 33, 2000):
        assert outcome(compiled, arguments(build, n)) == outcome(fn, arguments(build, n))
    assert compiled.compilations == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda items: setattr(items[7], "x", 1),
        lambda items: setattr(items[7], "x", 2**70),
        lambda items: setattr(items[7], "advance", id),
        lambda items: delattr(items[7], "v"),
        lambda items: setattr(items[7], "state", np.ones(3)),
        lambda items: setattr(items[7], "state", np.ones(2, np.float32)),
        lambda items: setattr(items[7], "state", np.ones(4)[::2]),
        lambda items: items[7].state.setflags(write=False),
        lambda items: items.append(items[7]),
        lambda items: items.append(Heavy(1)),
        lambda items: setattr(items[7], "__dict__", vars(items[8])),
    ],
)
def test_the_guards_see_a_change_to_one_item(change):
    traced = trace(advances, [particles(LENGTH)], {}, SizeHistory(True))
    variant, items = Variant((1, ()), traced.guards, python=len), particles(LENGTH + 1)
    assert variant.call(items) == len(items)
    change(items)
    assert variant.call(items) is MISS


def test_only_what_was_assigned_is_written_back():
    def one(points):
        for p in points:
            if p.y == 5:
                p.x = 0.5

    points = [Point(k + 0.25, k) for k in range(LENGTH)]
    before = [p.x for p in points]
    interpreted(one)(points)
    assert [k for k, p in enumerate(points) if p.x is not before[k]] == [5]


def test_a_loop_that_assigns_attributes_publishes_nothing_itself():
    body = trace(advances, [particles(LENGTH)], {}, SizeHistory(True)).function.body
    kinds = [[inner.kind for inner in op.walk()] for op in body.ops if op.kind.is_loop]
    assert ops.PUBLISH in [op.kind for op in body.ops]
    assert not any(ops.PUBLISH in inner or ops.CALL in inner for inner in kinds)


def renames(particles, attributes):
    for p in particles:
        p.x += attributes["x"]


def grows_and_reads(grid):
    for row in grid:
        row.append(row[0])


def waits(particles):
    while all(p.x >= 0 for p in particles):
        pass


def deletes(table):
    for k in range(30):
        table.pop(k, None)


@pytest.mark.parametrize(
    ("fn", "build", "reason"),
    [
        (renames, lambda n: (items := particles(n), vars(items[3])), "also reached in another way"),
        (grows_and_reads, grid, "changing their lengths"),
        (waits, particles, "waits for a change"),
        (deletes, graph, "removing keys"),
        (measures_arrays, lambda n: [*tracks(n), np.ones(3)], "not of one form"),
    ],
)
def test_what_a_copy_would_get_wrong_is_refused(fn, build, reason):
    with pytest.raises(Refused) as caught:
        trace(fn, arguments(build), {}, SizeHistory(True))
    assert reason in caught.value.reason.what


def test_a_callback_sees_the_items_and_may_not_change_them():
    def reports(particles):
        for p in particles:
            print(end="")
            particles[1].x += p.x

    class Watcher(io.StringIO):
        def write(self, text):
            seen.append(second.x)

    class Meddler(io.StringIO):
        def write(self, text):
            second.x = 0.0

    runs = []
    for function in (interpreted(reports), reports):
        second, seen = (items := particles(LENGTH))[1], []
        with contextlib.redirect_stdout(Watcher()):
            function(items)
        runs.append(seen)
    assert runs[0] == runs[1]
    with contextlib.redirect_stdout(Meddler()), pytest.raises(Refused):
        interpreted(reports)(items)


def bisects(items, x):
    low, high = 0, len(items)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if items[middle] < x else (low, middle)
    return low


@pytest.mark.parametrize(
    ("fn", "collection"),
    [
        (lambda items, k: items[k], list(range(50_000))),
        (lambda table, k: table[k] + len(table), dict.fromkeys(range(5000), 1)),
        (bisects, list(range(50_000))),
        (lambda items, k: sum(items, k), list(range(5000))),
    ],
    ids=["list", "dict", "search", "sum"],
)
def test_a_little_work_is_not_worth_a_copy(fn, collection):
    with pytest.raises(Refused) as caught:
        Adapter(fn, thrifty=True).trace((collection, 7), {}, SizeHistory(True))
    assert "longer to copy" in caught.value.reason.what
    assert not any(isinstance(getattr(guard, "path", None), Converted) for guard in caught.value.guards)


def test_a_program_that_does_little_serves_only_short_lists():
    traced, _ = Adapter(lambda items, k: items[k], thrifty=True).trace((list(range(LENGTH)), 7), {}, SizeHistory(True))
    variant = Variant((2, ()), traced.guards, python=lambda *args: None)
    assert variant.call(list(range(2 * LENGTH)), 7) is None
    assert variant.call(list(range(50_000)), 7) is MISS


def test_a_constant_key_needs_no_copy():
    traced = trace(
        lambda table: table.get(7, 0) + (-1 in table), [dict.fromkeys(range(5000), 1)], {}, SizeHistory(True)
    )
    assert len(traced.guards) < 10
    assert not any(isinstance(getattr(guard, "path", None), Converted) for guard in traced.guards)
