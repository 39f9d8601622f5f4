"""Small functions, one for each way of mapping work to threads, with sizes at which that way is chosen."""

from typing import NamedTuple

import numpy as np


class Schedule(NamedTuple):
    fn: object
    shapes: list
    layout: str  # part of what `explain` says of its launches
    dtype: str = "f"
    growth: int = 4099  # of its larger test

    def arguments(self, grow=1):
        """`grow` scales the first axis of the first array, and of those like it."""
        rng, first = np.random.default_rng(0), self.shapes[0]
        shapes = [(round(shape[0] * grow), *shape[1:]) if shape == first else shape for shape in self.shapes]
        return tuple((rng.standard_normal(shape) * 9).astype(self.dtype) for shape in shapes)


def add(a, b):
    return a * 2 + b


def halves(a):
    return a[:, :8] + a[:, 8:]


def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def update_running_mean(x, running):
    mean = x.mean(axis=(0, 2))
    running *= 0.5
    running += mean
    return x - mean[:, None]


def row_argmax(x):
    return (x // 4).argmax(axis=1)


def row_sums(x):
    return x.sum(axis=1)


def any_in_row(x):
    return (x > 15).any(axis=1)


def column_variance(x):
    return x.var(axis=0)


def dot_and_argmin(a, b):
    return np.sum(a * b), a.argmin()


def interior_sum(x):
    return x[1:-1, 1:-1].sum()


def sum_of_row_maxima(x):
    return x.max(axis=1).sum()


def normalised(x):
    return (x - x.min()) / np.sqrt((x * x).sum())


def add_transposed(a, b):
    return b + a.T


def stencil(u):
    u[1:-1, 1:-1] = u[2:, 1:-1] + u[1:-1, :-2]


def search(x, edges):
    return np.searchsorted(np.sort(edges), x)


def gather(x):
    return x[(np.abs(x) % 7).astype(np.int64)]


def escape_time(c):
    counts = np.zeros(len(c), np.int64)
    for i in range(len(c)):
        z = c[i] / 20
        while abs(z) < 2 and counts[i] < 5:
            z = z * z + c[i] / 20
            counts[i] += 1
    return counts


def reversed_scratch(x):
    out = np.empty_like(x)
    for i in range(len(x)):
        row = np.exp(x[i] / 9)
        row[0] = 0
        out[i] = row[::-1] / row.sum()
    return out


def scratch_in_a_branch(x):
    out = np.zeros_like(x)
    for i in range(len(x)):
        if x[i, 0] > 0:
            row = np.exp(x[i] / 9)
            row[0] = 0
            out[i] = row[::-1] / row.sum()
    return out


def row_cumsum(x):
    return x.cumsum(axis=1)


def running_total(x):
    return x.cumsum()


def column_maxima_so_far(x):
    return np.maximum.accumulate(x, axis=0)


def positive(x):
    return x[x > 0]


def bins(x):
    return np.abs(x).astype(np.int64) % 7


def last_of_each(x):
    out = np.zeros((7, *x.shape[1:]), x.dtype)
    out[bins(x.reshape(len(x), -1)[:, 0])] = x
    return out


def tallies(x):
    counts, least = np.zeros(7, np.int8), np.full(7, 99, np.int32)
    for value in x:
        k = abs(int(value)) % 7
        counts[k] -= 1
        least[k] = np.minimum(least[k], value)
    return counts, least


def weighted_bins(x):
    return np.bincount(bins(x), x)


def awkward_columns(rows):
    x = np.random.default_rng(0).standard_normal((rows, 8))
    x[:, 0] += 1e9
    x[:, 1] = 0.1
    x[int(rows * (5**0.5 - 1) / 2), 2] = 1e12  # the pivot's first sample
    x[5, 3], x[6, 4] = np.nan, np.inf
    x[:, 5] *= 1e200
    x[:, 6] = np.arange(rows)
    return x


def add_at(index, values):
    out = np.full(9, -0.0)
    np.add.at(out, index, values)
    return out


def extrema_at(index, values):
    low, high = np.full(9, 1e301), np.full(9, -1e301)
    np.minimum.at(low, index, np.abs(values))
    np.minimum.at(low[::-1], index, values)
    np.maximum.at(high, index, -np.abs(values))
    np.maximum.at(high[::-1], index, values)
    return low, high


def awkward_addends(count):
    index = np.arange(count) % 8
    values = np.random.default_rng(0).standard_normal(count) * np.array([1, 1e300, 1e-320, 1, 1, 1, 1, 1])[index]
    values[index == 7] = 0
    values[[3, 4, 12, 5, 6]] = np.inf, np.inf, -np.inf, np.nan, -np.inf
    return index, values


def by_channel(x):
    e = np.exp((x - x.mean(axis=(1, 2), keepdims=True)) / x.std(axis=(1, 2), keepdims=True))
    return e / e.sum(axis=(1, 2), keepdims=True)


def by_mean_peak(x):
    peaks = x.max(axis=2)
    return x / peaks.mean(axis=1)[:, None, None], peaks, peaks.argmin(axis=1)


def outer_products(x):
    a, b = np.tanh(x[:, :, 0]), x[:, 0]
    return a[:, :, None] * b[:, None], b[:, :, None] * a[:, None]


def planes_in_turn(x):
    total, out = 0.0, np.empty_like(x)
    for i in range(len(x)):
        plane = np.exp(x[i])
        plane[0, 0] = 0
        out[i] = plane[::-1] / plane[1, 1]
        total += out[i].sum(axis=1).max()
    return out, total


def groups_of_rows(x):
    y = x.reshape(len(x), -1)
    return (y - y.mean(axis=1, keepdims=True)).reshape(x.shape) * x[0, :, :1]


LONG_ROWS = [by_channel, by_mean_peak, outer_products, planes_in_turn, groups_of_rows]

SCHEDULES = {
    "packs and a tail": Schedule(add, [(1031,), (1031,)], "x 4 elements"),
    "packs that straddle rows": Schedule(add, [(35, 31), (31,)], "x 4 elements"),
    "packs of bytes": Schedule(add, [(1024,), (1024,)], "x 4 elements", "b"),
    "packs within rows": Schedule(halves, [(64, 16)], "x 2 elements", "d"),
    "complex": Schedule(add, [(300,), (300,)], "x 1 elements", "D"),
    "row in registers": Schedule(softmax, [(8, 32)], "8 threads, in registers"),
    "odd row in registers": Schedule(softmax, [(5, 61)], "64 threads, in registers"),
    "argument updated by a group": Schedule(update_running_mean, [(5, 8, 20), (8,)], "each row has"),
    "ties": Schedule(row_argmax, [(5, 50)], "each row has", "h"),
    "shuffled doubles": Schedule(row_sums, [(5, 40)], "each row has", "D"),
    "shuffled bools": Schedule(any_in_row, [(5, 40)], "each row has"),
    "split columns": Schedule(column_variance, [(256, 6)], "launch 4", "d"),
    "split to scalars": Schedule(dot_and_argmin, [(1100,), (1100,)], "3 blocks of 256"),
    "split box": Schedule(interior_sum, [(20, 30)], "each row has 256"),
    "reduction of reductions": Schedule(sum_of_row_maxima, [(5, 24)], "launch 2"),
    "scalars for another kernel": Schedule(normalised, [(300,)], "1 block of 256"),
    "transposed tiles": Schedule(add_transposed, [(17, 70), (70, 17)], "transposed", growth=1),
    "stencil": Schedule(stencil, [(20, 21)], "each thread"),
    "search": Schedule(search, [(600,), (20,)], "each thread"),
    "gather": Schedule(gather, [(300,)], "each thread"),
    "scatter": Schedule(last_of_each, [(4100,)], "each thread"),
    "scatter of rows": Schedule(last_of_each, [(130, 32)], "each thread"),
    "integer atomics": Schedule(tallies, [(4100,)], "each thread", "i", growth=61),
    "sums in fixed point": Schedule(weighted_bins, [(4100,)], "each thread", "d"),
    "divergent loop": Schedule(escape_time, [(70,)], "each thread"),
    "scratch in memory": Schedule(reversed_scratch, [(5, 24)], "each row has"),
    "scratch in a branch": Schedule(scratch_in_a_branch, [(5, 24)], "each row has"),
    "scan in each row": Schedule(row_cumsum, [(9, 20)], "each thread"),
    "scan by a warp": Schedule(row_cumsum, [(2, 257)], "each row has 32", "h"),
    "scan down the columns": Schedule(column_maxima_so_far, [(9, 20)], "each thread"),
    "split scan": Schedule(running_total, [(4100,)], "each row has 32", "i"),
    "mask": Schedule(positive, [(41, 100)], "each row has 32"),
}
