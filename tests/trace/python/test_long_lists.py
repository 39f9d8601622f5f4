"""A caller's long lists of tuples and of rows, which arrive as arrays."""

import collections
import heapq
import math

import numpy as np
import pytest

import jitcore
from jitcore.ir.text.printer import format_function
from jitcore.trace import tracer
from jitcore.trace.boundary import inputs, outside_lists
from jitcore.trace.boundary.size_policy import SizeHistory
from tests.support.compare import assert_matches, assert_same_value
from tests.trace.python.checking import check

Point = collections.namedtuple("Point", "x y")
LONG, VERY_LONG = 66, 90


@pytest.fixture(autouse=True)
def very_long_lists_cannot_be_read_item_by_item(monkeypatch):
    for module in (inputs, outside_lists, tracer):
        monkeypatch.setattr(module, "MAX_ITEMS", 80)


def edges(n):
    return [(k * 7 % 50, k * 11 % 49, k % 13 / 4) for k in range(n)]


def points(n):
    return [Point(math.sin(k), np.float32(k)) for k in range(n)]


def grid(n):
    return [[float(i * j % 7) for j in range(3)] for i in range(n)]


def neighbours(n):
    return [[(i * 3 + j) % n for j in range(i % 4)] for i in range(n)]


def weighted(n):
    return [[(v, v % 5 + 0.5) for v in row] for row in neighbours(n)]


def relax(edges):
    distance = np.full(50, np.inf)
    distance[7] = 0
    for _ in range(10):
        for u, v, w in edges:
            distance[v] = min(distance[v], distance[u] + w)
    return distance


def reorder(edges):
    return sorted(edges, key=lambda edge: edge[2])[:3], edges[-1], max(edges), (7, 11, 0.25) in edges, np.array(edges)


def unzip(edges):
    sources, targets, weights = zip(*edges)  # noqa: B905
    return max(sources), targets[3], sum(weights)


def edit(edges):
    edges[3] = edges.pop()
    edges.append((1, 2, 3.0))
    edges.reverse()
    return edges


def fields(points):
    return [p._replace(x=p.x + p.y) for p in points[::20]], points[len(points) // 2].y


def cells(grid):
    total = sum(grid[i][j] * grid[i - 1][-j] for i in range(len(grid)) for j in range(len(grid[i])))
    return total, np.array(grid), [row * 2 for row in grid[:2]], grid[0] == grid[7], grid


def copy_and_change(grid):
    copy = [row[:] for row in grid]
    copy[5][1] = -1.0
    return copy


def reach(neighbours):
    seen, pending = [False] * len(neighbours), [3]
    while pending:
        for v in neighbours[pending.pop()]:
            if not seen[v]:
                seen[v] = True
                pending.append(v)
    return seen, sum(1 for row in neighbours if not row)


def shortest(weighted):
    distance, heap = {}, [(0.0, 3)]
    while heap:
        d, u = heapq.heappop(heap)
        if u not in distance:
            distance[u] = d
            for v, w in weighted[u]:
                heapq.heappush(heap, (d + w, v))
    return distance


def past_the_end(neighbours):
    return sum(row[0] for row in neighbours)


PROGRAMS = {relax: edges, reorder: edges, unzip: edges, edit: edges, fields: points, cells: grid, copy_and_change: grid}
PROGRAMS |= {reach: neighbours, shortest: weighted, past_the_end: neighbours}


@pytest.mark.parametrize("fn", PROGRAMS)
def test_any_length_compiles(fn):
    check(fn, lambda: (PROGRAMS[fn](VERY_LONG),), lambda: (PROGRAMS[fn](LONG),))


def test_one_program_serves_all_lengths_and_sees_every_change():
    compiled = assert_matches(relax, *(lambda n=n: (edges(n),) for n in range(LONG, LONG + 9)))
    assert compiled.compilations == 1
    items = edges(LONG)
    for item in [(7, 1, 0.5), (7, 1, 2), [7, 2, 0.25]]:
        items[40] = item
        assert np.array_equal(compiled(items), relax(items))


def test_an_int_beyond_64_bits_is_not_wrapped():
    assert jitcore.jit(lambda rows: rows[-1][0])([(1,)] * VERY_LONG + [(2**64,)]) == 2**64


def sets_a_cell(grid, row):
    grid[1][0] = -1.0
    return grid[2][0]


def appends_to_a_row(grid, row):
    list(grid)[1].append(2.0)
    return len(grid[2])


def changes_a_row_by_another_name(grid, row):
    row[0] = -1.0
    return grid[2][0]


def appends_by_another_name(grid, row):
    row.append(3.0)
    return len(grid[2])


def returns_a_row(grid, row):
    return grid[1]


def returns_rows(grid, row):
    return [(cells, 1) for cells in grid]


def compares_rows(grid, row):
    return grid[1] is grid[2]


SHOW_COPIES = [sets_a_cell, appends_to_a_row, changes_a_row_by_another_name, appends_by_another_name]
SHOW_COPIES += [returns_a_row, returns_rows, compares_rows]


def flatten(x):
    return [x, *(inner for item in x for inner in flatten(item))] if isinstance(x, list | tuple) else [x]


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
@pytest.mark.parametrize("fn", SHOW_COPIES)
def test_rows_keep_their_identity(fn):
    def outcome(function, n):
        rows = grid(n)
        rows[2] = rows[1]
        result = function(rows, rows[1])
        return result, any(x is rows[1] for x in flatten(result)), rows

    assert outcome(jitcore.jit(fn, strict=True), LONG) == outcome(fn, LONG)
    assert outcome(jitcore.jit(fn), VERY_LONG) == outcome(fn, VERY_LONG)


def test_gradients():
    def loss(pairs, scale):
        return sum(x * y for x, y in pairs) * scale

    pairs = [(k / 2, k + 1.0) for k in range(LONG)]
    assert jitcore.grad(loss, argnums=1)(pairs, 2.0) == loss(pairs, 1)
    assert jitcore.grad(loss)(pairs, 2.0) == [(2 * y, 2 * x) for x, y in pairs]


def test_an_archive(tmp_path):
    jitcore.save(relax, tmp_path / "relax.jit", edges(LONG))
    assert np.array_equal(jitcore.load(tmp_path / "relax.jit")(edges(LONG)), relax(edges(LONG)))


def test_a_list_that_repeats_one_array_is_not_unrolled():
    def apply_each(x, step):
        for matrix in [step] * 5000:
            x = matrix @ x
        return x, [step] * 20

    assert_matches(apply_each, np.ones(2), np.array([[0.6, 0.4], [0.4, 0.6]]))


def test_extents_that_a_lists_arrays_share_are_constants_until_they_change():
    def through(layers, x):
        for layer in layers:
            x = np.tanh(x @ layer["weights"])
        return x

    def arguments(depth, width):
        rng = np.random.default_rng(0)
        return [{"weights": rng.random((width, width)) / width} for _ in range(depth)], np.ones((3, width))

    compiled = jitcore.jit(through, strict=True)
    for depth, width, compilations in [(LONG, 20, 1), (VERY_LONG, 20, 1), (LONG, 24, 2), (LONG, 30, 2)]:
        assert_same_value(compiled(*arguments(depth, width)), through(*arguments(depth, width)))
        assert compiled.compilations == compilations
    assert "f64[20, 20]" in format_function(tracer.trace(through, arguments(LONG, 20), {}, SizeHistory(True)).function)
