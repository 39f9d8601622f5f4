"""Runs every kernel, routine and schedule once.

Use it as `compute-sanitizer --tool memcheck python -m tests.backends.cuda.sanitized`.
"""

import jitcore
from bench.cases import kernels, routines
from jitcore.runtime.cuda import allocator
from tests.backends.cuda.schedules import SCHEDULES

if __name__ == "__main__":
    allocator.SIZE_CLASSES = 0  # so that no allocation is larger than its array
    calls = [(case.fn, case.arguments(scale)) for case in kernels.KERNELS for scale in (0.0137, 0.25)]
    calls += [(case.fn, case.arguments(0.0137)) for case in routines.PROGRAMS]
    calls += [(schedule.fn, schedule.arguments()) for schedule in SCHEDULES.values()]
    for fn, args in calls:
        jitcore.jit(fn, device="cuda", strict=True)(*args)
    print(f"{len(calls)} calls")
