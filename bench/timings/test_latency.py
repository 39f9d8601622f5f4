"""The time to compile a function, and the overhead of calling one."""

import functools
import timeit

import numpy as np
import pytest

import jitcore
from bench import latency
from bench.cases import transformer
from bench.harness.suites import CASES, SUITES
from bench.harness.validation import assert_same_numbers
from tests.support.compare import assert_same_value

COMPILE_SCALE = 0.01
CALLS_PER_ROUND = 5000


def yardstick() -> float:
    """Seconds for a fixed NumPy program that is bound by the interpreter, as the compiler is."""
    case = CASES["fields/edit_distance"]
    return min(timeit.repeat(functools.partial(case.fn, *case.arguments(0.2)), number=1, repeat=5))


@pytest.mark.parametrize("identifier", [*SUITES["kernels"], *SUITES["programs"]])
def test_compile_time(identifier, fastest_call, record):
    case = CASES[identifier]
    build = functools.partial(case.arguments, COMPILE_SCALE)

    def first_call(*args):
        return jitcore.jit(case.fn, strict=True, cache=False)(*args)

    assert_same_numbers(first_call(*build()), case.fn(*build()))
    record(f"compile/{identifier}", jitcore=fastest_call("compile", first_call, build, rounds=2), numpy=yardstick())


def test_compile_time_of_a_training_step(fastest_call, record):
    def first_call(*args):
        return jitcore.jit(transformer.training_step(jitcore.value_and_grad), strict=True, cache=False)(*args)

    seconds = fastest_call("compile", first_call, functools.partial(transformer.arguments, layers=2), rounds=1)
    record("compile/large/transformer", jitcore=seconds, numpy=yardstick())


def test_script_with_a_warm_cache(benchmark, record):
    times = benchmark.pedantic(latency.script_times, (3,))
    record("compile/scripts/warm", jitcore=times["warm cache"], numpy=times["NumPy"])


def affine(a):
    return a * 2 + 1


def affine_with_defaults(a, gain=2.0, offset=1.0):
    return a * gain + offset


class Amplifier:
    def __init__(self):
        self.gain = 2.0

    def apply(self, a):
        return a * self.gain + 1


CALLING_STYLES = {
    "positional": (affine, "fn(a)"),
    "defaults": (affine_with_defaults, "fn(a)"),
    "keywords": (affine_with_defaults, "fn(a, offset=3.0)"),
    "method": (Amplifier.apply, "amplifier.apply(a)"),
}


@pytest.mark.parametrize("style", CALLING_STYLES)
def test_call_overhead(style, benchmark, record):
    """The two take turns, since a machine can be slow for longer than either takes."""
    plain, call = CALLING_STYLES[style]
    ours, theirs = (
        {"fn": fn, "a": np.arange(16.0), "amplifier": type("Subject", (Amplifier,), {"apply": fn})()}
        for fn in (jitcore.jit(plain, strict=True), plain)
    )
    assert_same_value(eval(call, ours), eval(call, theirs))
    compiled, numpy = timeit.Timer(call, globals=ours), timeit.Timer(call, globals=theirs)
    between = []
    benchmark.group = f"{CALLS_PER_ROUND} calls"
    benchmark.pedantic(
        lambda: compiled.timeit(CALLS_PER_ROUND), setup=lambda: between.append(numpy.timeit(CALLS_PER_ROUND)), rounds=30
    )
    if not benchmark.disabled:
        record(f"overhead/{style}", jitcore=benchmark.stats["min"], numpy=min(between))
