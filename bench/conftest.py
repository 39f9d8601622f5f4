"""Fixtures that time a case and label the outcome for `bench.track`."""

import pytest

ROUNDS = 7


@pytest.fixture
def record(benchmark):
    """`record(figure, jitcore=..., numpy=...)` stores costs. Two tests may each supply one side of a figure."""

    def store(figure, **costs):
        benchmark.extra_info.update(figure=figure, costs=costs)

    return store


@pytest.fixture
def fastest_call(benchmark):
    """`fastest_call(group, fn, build)` times `fn(*build())`, leaving out `build`, and returns the least seconds."""

    def measure(group, fn, build, rounds=ROUNDS):
        benchmark.group = group
        benchmark.pedantic(fn, setup=lambda: (build(), {}), rounds=rounds)
        return None if benchmark.disabled else benchmark.stats["min"]

    return measure
