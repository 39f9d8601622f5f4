"""Runs every kernel, routine and schedule once.

Use it as `compute-sanitizer --tool memcheck python -m tests.backends.cuda.sanitized`.
"""

import numpy as np

import jitcore
from bench.cases import kernels, routines
from jitcore.runtime.cuda import allocator
from tests.backends.cuda.schedules import LONG_ROWS, SCHEDULES
from tests.backends.cuda.test_linear_algebra import complete, eliminations, general, singular_values
from tests.backends.cuda.test_on_gpu import layer, recurrent, smoothed_columns
from tests.backends.cuda.test_routines import draws, groups, keys, ordered, spectra
from tests.backends.cuda.test_time_loops import every_layout
from tests.backends.cuda.time_loops import LOOPS, vector


def restated(rows, z, n):
    return np.unique(rows, True, True, True, 0), np.sort(z), np.fft.irfft(z, n), np.linalg.lstsq(rows, z.real)


if __name__ == "__main__":
    allocator.SIZE_CLASSES = 0  # so that no allocation is larger than its array
    calls = [(case.fn, case.arguments(scale)) for case in kernels.KERNELS for scale in (0.0137, 0.25)]
    calls += [(case.fn, case.arguments(0.0137)) for case in routines.PROGRAMS]
    calls += [(schedule.fn, schedule.arguments()) for schedule in SCHEDULES.values()]
    calls += [(ordered, [keys("tied", (5003, 2))]), (groups, [keys("shuffled", 3001), keys("tied", 1025)])]
    calls += [(spectra, [np.ones((1009, 3))]), (draws, [np.random.default_rng(0), 20_001])]
    calls += [(fn, [general(30, *shape)]) for fn in (singular_values, complete) for shape in ((41, 5), (5, 41))]
    calls += [(eliminations, [general(99, 7, 7), general(7)])]
    calls += [(restated, [keys("tied", (3001, 2), "i4"), general(3001, dtype="D"), 2999])]
    calls += [(fn, [vector(3001), 12]) for fn in LOOPS] + [(every_layout, [vector((70, 70)), 9])]
    calls += [(layer, [np.ones(shape, np.float32) for shape in [(4001, 37), (37, 1003), 1003]])]
    calls += [(fn, [np.ones((3, 401, 223))]) for fn in LONG_ROWS] + [(smoothed_columns, [np.ones((203, 1501)), 2])]
    calls += [(recurrent, [np.ones(shape) for shape in [(70, 50), (33, 50), 2]])]
    for fn, args in calls:
        jitcore.jit(fn, device="cuda", strict=True)(*args)
    print(f"{len(calls)} calls")
