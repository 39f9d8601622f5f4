"""Runs every kernel, routine and schedule once.

Use it as `compute-sanitizer --tool memcheck python -m tests.backends.cuda.sanitized`.
"""

import numpy as np

import jitcore
from bench.cases import kernels, routines
from jitcore.runtime.cuda import allocator
from tests.backends.cuda.schedules import SCHEDULES
from tests.backends.cuda.test_routines import draws, groups, keys, ordered, spectra

if __name__ == "__main__":
    allocator.SIZE_CLASSES = 0  # so that no allocation is larger than its array
    calls = [(case.fn, case.arguments(scale)) for case in kernels.KERNELS for scale in (0.0137, 0.25)]
    calls += [(case.fn, case.arguments(0.0137)) for case in routines.PROGRAMS]
    calls += [(schedule.fn, schedule.arguments()) for schedule in SCHEDULES.values()]
    calls += [(ordered, [keys("tied", (5003, 2))]), (groups, [keys("shuffled", 3001), keys("tied", 1025)])]
    calls += [(spectra, [np.ones((1009, 3))]), (draws, [np.random.default_rng(0), 20_001])]
    for fn, args in calls:
        jitcore.jit(fn, device="cuda", strict=True)(*args)
    print(f"{len(calls)} calls")
