import numpy as np
import pytest

from jitcore.trace import tracer
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.core.budget import EFFORT, Budget


def flags(graph):
    marker = []
    return {u: (marker, u) for u in graph}


def trace_flags(keys):
    graph = {np.int64(k): object() for k in range(keys)}
    return tracer.trace(flags, (graph,), {}, SizeHistory(True), budget=Budget(EFFORT))


def test_unrolling_a_long_dict_is_given_up_early():
    assert trace_flags(12).function
    with pytest.raises(tracer.Refused, match="would take too long") as refused:
        trace_flags(500)
    assert refused.value.reason.effort < EFFORT / 4
