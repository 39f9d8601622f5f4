import numpy as np
import pytest

import jitcore
from jitcore.ir import ops
from jitcore.trace import tracer
from jitcore.trace.boundary import outside_lists
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.core import budget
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


def loss(layers, x):
    for weights in layers:
        x = np.tanh(x * weights)
    return x.sum()


def update(layers, slopes):
    return [weights - 0.5 * slope for weights, slope in zip(layers, slopes, strict=True)]


def test_a_derivative_earns_room_for_the_update_that_follows(monkeypatch):
    def step(layers, x):
        return update(layers, jitcore.grad(loss)(layers, x))

    def trace(function, *args):
        return tracer.trace(function, args, {}, SizeHistory(True), budget=Budget(EFFORT))

    monkeypatch.setattr(budget, "MAX_REPEATED", 20)
    layers = [np.ones(4) for _ in range(8)]
    assert trace(step, layers, np.ones(4)).function
    with pytest.raises(tracer.Refused, match="would take too long"):
        trace(update, layers, [np.ones(4) for _ in layers])


def test_a_long_list_of_parameters_keeps_its_shapes(monkeypatch):
    monkeypatch.setattr(outside_lists, "SHORT_LIST", 2)
    layers, x = [np.full(4, 1 + k / 8) for k in range(3)], np.linspace(-1, 1, 4)
    traced = tracer.trace(jitcore.grad(loss), (layers, x), {}, SizeHistory(True))
    assert not any(op.kind in (ops.UNPIN, ops.CHECK) for op in traced.function.body.walk())
    slopes = jitcore.jit(jitcore.grad(loss), strict=True)(layers, x)
    nudged = [*layers[:-1], layers[-1] + 1e-7 * np.eye(4)[0]]
    assert slopes[-1][0] == pytest.approx((loss(nudged, x) - loss(layers, x)) / 1e-7, rel=1e-5)
