"""Every timed function under one identifier, such as `kernels/softmax`."""

from bench.cases import fields, kernels, programs, routines, slow_spots, time_loops

SUITES = {
    suite: {f"{suite}/{case.name}": case for case in cases}
    for suite, cases in {
        "kernels": kernels.KERNELS,
        "programs": programs.PROGRAMS,
        "fields": fields.PROGRAMS,
        "routines": routines.PROGRAMS,
        "slow_spots": slow_spots.PROGRAMS,
        "time_loops": time_loops.PROGRAMS,
    }.items()
}
CASES = {identifier: case for suite in SUITES.values() for identifier, case in suite.items()}
