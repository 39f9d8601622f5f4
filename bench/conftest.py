"""Fixtures that time a case and label the outcome for `bench.track`."""

import pytest

from jitcore.driver import compiler

ROUNDS = 7


def pytest_addoption(parser):
    parser.addoption("--without", action="append", default=[], metavar="PASS", help="time with this pass left out")


@pytest.fixture(autouse=True)
def passes_left_out(request, monkeypatch, tmp_path):
    if names := set(request.config.getoption("--without", [])):
        kept = [step for step in compiler.CPU_PIPELINE if step.__name__ not in names]
        assert names <= {step.__name__ for step in compiler.CPU_PIPELINE}, "no such pass"
        monkeypatch.setattr(compiler, "CPU_PIPELINE", kept)
        monkeypatch.setenv("JITCORE_CACHE_DIR", str(tmp_path))  # the cache's key does not name the passes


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
