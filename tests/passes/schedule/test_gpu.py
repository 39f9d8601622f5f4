"""Steps for a GPU. The scheduled IR runs in the reference interpreter, so none of this needs one."""

import functools
import random
import re

import numpy as np
import pytest

import jitcore
from bench.cases import kernels
from jitcore.passes.gpu.mapping import bind
from jitcore.passes.gpu.pipeline import GPU_PIPELINE
from jitcore.passes.options import Options
from jitcore.passes.verbs import parse_schedule
from jitcore.settings import Settings
from tests.passes.schedule.random_steps import random_schedule
from tests.support.compare import Tolerance, assert_same_call
from tests.support.interpreted import interpreted

RESHAPES = ["split", "merge", "reorder", "compute_at", "unroll", "jam", "partition"]


def add(a, b):
    return a + b.T


def centre(a, b):
    return a - a.max(axis=1, keepdims=True)


def scan(a, b):
    return np.cumsum(a, axis=1)


def recurrence(a, b):
    for i in range(1, len(a)):
        a[i, 0] = a[i - 1, 0] / 2


def total(a, b):
    return a.sum()


def arguments(rows=19, columns=45):
    rng = np.random.default_rng(0)
    return rng.integers(0, 9, (rows, columns)).astype("f"), rng.integers(0, 9, (columns, rows)).astype("f")


def explain(fn, args, schedule="", **options):
    return jitcore.jit(fn, **{"device": "cuda", "schedule": schedule} | options).explain(*args)


def for_its_kernel(fn, args, steps, **options):
    return f"{explain(fn, args, **options).kernels[0].name}: {steps}"


def assert_matches(fn, build, schedule, **options):
    passes = [functools.partial(step, options=Options(schedule=schedule)) for step in GPU_PIPELINE]
    assert_same_call(interpreted(fn, passes, **options), fn, build, Tolerance.TIGHT, check_order=False)


@pytest.mark.parametrize("case", kernels.KERNELS, ids=lambda case: case.name)
def test_the_printed_schedule_gives_the_same_program(case):
    args = case.arguments(0.05)
    automatic = explain(case.fn, args)
    given = explain(case.fn, args, automatic.schedule)
    assert "    bind_" in automatic.schedule and given.schedule == automatic.schedule
    assert [kernel.llvm for kernel in given.kernels] == [kernel.llvm for kernel in automatic.kernels]


@pytest.mark.parametrize(
    ("fn", "steps", "fixed_sizes", "launch"),
    [
        (add, "bind i j", True, "19 blocks of 64 threads"),
        (add, "merge i j; split i 128; bind i.outer i.inner", False, "blocks of 128 threads"),
        (add, "split i 4; split j 8; reorder j.outer i.inner; merge i.outer j.outer; bind i.outer i.inner", True, "30"),
        (add, "bind_points i 32 2 3", True, "5 blocks of 32 threads: each thread takes 3 x 2 elements"),
        (add, "reorder j i; bind_tiles j", True, "transposed in tiles"),
        (add, "reorder j i", True, "launch 1 has"),
        (centre, "split i 8; bind i.outer i.inner", True, "3 blocks of 32 threads"),
        (centre, "bind_rows i 4", True, "each row has 4 threads"),
        (centre, "bind_rows i 1", False, "each row has 1 thread"),
        (centre, "fit_rows i", False, "each row has up to 1024 threads, in registers"),
    ],
)
def test_a_binding_gives_its_launch_and_numpys_answer(fn, steps, fixed_sizes, launch):
    schedule = for_its_kernel(fn, arguments(), steps, size_optimizations=fixed_sizes)
    (kernel,) = explain(fn, arguments(), schedule, size_optimizations=fixed_sizes).kernels
    assert launch in "\n".join(kernel.notes) and ".entry" in kernel.assembly
    assert_matches(fn, arguments, parse_schedule(schedule), size_optimizations=fixed_sizes)


def test_blocks_take_turns_where_a_launch_cannot_have_enough(monkeypatch):
    monkeypatch.setattr(bind, "MAX_BLOCKS", 4)
    assert "4 blocks" in str(explain(add, arguments(), "fused_add: bind i j"))
    assert_matches(add, arguments, parse_schedule("fused_add: bind i j"))


@pytest.mark.parametrize(
    ("fn", "steps", "reason"),
    [
        (add, "vectorize j 8", "it is for the CPU"),
        (add, "parallel i", "it is for the CPU"),
        (add, "bind i j", "j may have more than 1024 iterations"),
        (add, "bind j i", "j must be an outermost loop"),
        (add, "bind_points i 48 1 1", "a multiple of 32"),
        (add, "bind_points i 32 3 1", "the width must be 1, 2 or 4"),
        (add, "bind_points i 32 4 5", "the depth must be from 1 to 4"),
        (add, "bind_rows i 48", "a power of two"),
        (add, "bind_rows i 32", "there is no loop inside that they could share"),
        (centre, "bind i j", "i does more than run j"),
        (centre, "fit_rows i", "loops inside of unknown length"),
        (centre, "bind_product i", "starts with a float32 matrix product"),
        (centre, "bind_tiles i", "reads across long rows"),
        (lambda a, b: np.exp(a) / np.exp(a).sum(axis=1, keepdims=True), "bind_points i 32 1 1", "a large scratch"),
        (scan, "bind_rows i 64", "must have 1 or 32 threads"),
        (recurrence, "bind_rows i 1", "the kernel runs on the host"),
        (total, "bind_rows i 1", "it has no loop i"),
    ],
)
def test_is_refused(fn, steps, reason):
    args = arguments(200, 2000)
    with pytest.raises(jitcore.CompileError, match=f"cannot apply `{steps}`.*{re.escape(reason)}"):
        explain(fn, args, for_its_kernel(fn, args, steps))


def test_a_binding_is_refused_on_the_cpu():
    with pytest.raises(jitcore.CompileError, match=r"cannot apply `bind i j`.*it is for a GPU"):
        jitcore.jit(add, schedule="fused_add: bind i j")(*arguments())


def test_a_nest_stays_on_the_device_where_its_length_must_be_computed():
    def tails(a, b):
        return a[2:] + 1

    assert "launch 1" in str(explain(tails, arguments(), "fused_add: split i 4", size_optimizations=False))


def test_each_thread_can_compute_the_part_of_a_producer_that_it_reads():
    def halve(a, b):
        light = np.exp(a)
        return light[:-2:2] + light[1:-1:2] + light[2::2]

    assert_matches(halve, lambda: arguments(7, 9), parse_schedule("fused_add: compute_at fused_exp j; bind i j"))


@pytest.mark.parametrize("seed", range(2))
def test_reshaped_at_random_and_bound_automatically(seed):
    schedule, _ = random_schedule(random.Random(seed), add, arguments(), Settings(device="cuda"), RESHAPES, tries=8)
    assert schedule.kernels
    assert_matches(add, arguments, schedule)
