"""The IR that is scheduled for a GPU runs in the reference interpreter, and compiles to PTX. Neither needs a GPU."""

import functools
import math
import re

import numpy as np
import pytest

import jitcore
from bench.cases import kernels, programs
from jitcore.backends.cuda import constant_pool
from jitcore.backends.cuda.ptx_fixups import wrap_narrow_results
from jitcore.passes.gpu.mapping import _stages
from jitcore.passes.gpu.pipeline import GPU_PIPELINE
from jitcore.passes.gpu.restructure import (
    _write_conflicts,
    distribute_rows,
    fuse_epilogues,
    split_scans,
    spread_scatters,
)
from jitcore.passes.options import Options
from jitcore.passes.schedule.names import name_loops
from tests.backends.cuda.schedules import (
    LONG_ROWS,
    SCHEDULES,
    add,
    add_at,
    awkward_addends,
    awkward_columns,
    column_variance,
    extrema_at,
    row_sums,
    running_total,
    softmax,
)
from tests.support.compare import Tolerance, assert_same_call
from tests.support.interpreted import interpreted

PASSES = [functools.partial(step, options=Options()) for step in GPU_PIPELINE]
UNMAPPED = PASSES[: GPU_PIPELINE.index(name_loops)]  # much quicker to interpret


def explain(fn, *args, **options):
    return jitcore.jit(fn, device="cuda", strict=True, **options).explain(*args)


@pytest.fixture
def short_loops_are_spread(monkeypatch):
    """The interpreter is slow, so scans and scatters of a hundred elements stand for long ones."""
    for module in (split_scans, spread_scatters):
        monkeypatch.setattr(module, "SHORT", 100)
    monkeypatch.setattr(split_scans, "_LEAST_CHUNK", 64)
    monkeypatch.setattr(_write_conflicts, "_MAX_COPIES", 4)


@pytest.mark.parametrize("name", SCHEDULES)
def test_schedule_matches_numpy(name, short_loops_are_spread):
    schedule = SCHEDULES[name]
    arguments = functools.partial(schedule.arguments, 1 / 32 if math.prod(schedule.shapes[0]) > 4096 else 1)
    assert schedule.layout in str(explain(schedule.fn, *arguments()))
    assert_same_call(interpreted(schedule.fn, PASSES), schedule.fn, arguments, Tolerance.LOOSE, check_order=False)


@pytest.mark.parametrize("name", ["packs and a tail", "shuffled bools", "stencil", "split box"])
def test_schedule_for_any_size_matches_numpy(name):
    schedule = SCHEDULES[name]
    run = interpreted(schedule.fn, PASSES, size_optimizations=False)
    assert_same_call(run, schedule.fn, schedule.arguments, Tolerance.LOOSE)


@pytest.mark.parametrize("case", kernels.KERNELS + programs.PROGRAMS, ids=lambda case: case.name)
def test_case_compiles_to_ptx(case):
    report = explain(case.fn, *case.arguments(0.02))
    on_device = [kernel for kernel in report.kernels if kernel.notes[0].startswith("launch")]
    assert all(".entry" in kernel.assembly for kernel in on_device)
    if case in kernels.KERNELS:
        assert 1 <= len(on_device) == len(report.kernels) <= (case.launches or 2)


def test_wide_loads_come_before_the_stores_and_nothing_is_contracted():
    x = np.empty(1 << 22, np.float32)
    (kernel,) = explain(add, x, x.copy()).kernels
    assert re.findall(r"(?:ld|st)\.global[.nc]*(?:v4)?", kernel.assembly) == ["ld.global.nc.v4"] * 2 + ["st.global.v4"]
    assert not re.search(r"fma|div|(add|mul)\.f32", kernel.assembly)  # the driver may fuse what lacks `.rn`


def test_a_shift_sees_all_64_bits_of_its_count():
    x = np.ones(9, np.uint64)
    (kernel,) = explain(lambda a, b: (a << b) + (a >> b), x, x + 1).kernels
    assert "ld.global.b32" not in kernel.assembly and "selp" in kernel.assembly


def test_the_driver_gets_no_narrow_negation():
    (kernel,) = explain(lambda a: (-a >> 1, abs(a) >> 1), np.ones(9, np.int16)).kernels
    found = [
        set(re.findall(r"(?:neg|abs)\.s\d+", ptx)) for ptx in (kernel.assembly, wrap_narrow_results(kernel.assembly))
    ]
    assert found == [{"neg.s16", "abs.s16"}, {"neg.s32", "abs.s32"}]


def test_a_short_scan_of_unknown_length_keeps_its_order():
    x = np.random.default_rng(0).standard_normal(1500, np.float32)
    assert np.array_equal(interpreted(running_total, UNMAPPED, size_optimizations=False)(x), x.cumsum())


def test_a_row_is_read_once():
    (kernel,) = explain(softmax, np.empty((4096, 1024), np.float32)).kernels
    assert kernel.assembly.count("ld.global") == kernel.assembly.count("st.global.v4") == 2
    assert ".local" not in kernel.assembly


@pytest.mark.parametrize("length", [70, 300])
def test_a_row_of_unknown_length_is_in_registers(length):
    x = np.random.default_rng(0).standard_normal((1, length), np.float32)
    assert ".local" not in explain(softmax, x, size_optimizations=False).kernels[0].assembly
    assert_same_call(interpreted(softmax, PASSES, size_optimizations=False), softmax, lambda: (x,), Tolerance.LOOSE)


@pytest.mark.parametrize("length", [5, 130])
def test_a_lone_stage_of_unknown_length_has_a_group_that_suits_it(length):
    x = np.random.default_rng(0).standard_normal((2, length), np.float32)
    assert "each row has 8 threads" in str(explain(row_sums, x, size_optimizations=False))
    assert_same_call(interpreted(row_sums, PASSES, size_optimizations=False), row_sums, lambda: (x,), Tolerance.LOOSE)


def test_an_array_that_the_kernel_writes_is_not_read_as_constant():
    x = np.ones(4096)
    (kernel,) = explain(lambda a, b: np.add(a, b, out=a), x, x + 1).kernels
    assert sorted(re.findall(r"ld\.global(\.nc)?", kernel.assembly)) == ["", ".nc"]


@pytest.mark.parametrize("fn", LONG_ROWS)
def test_distributed_rows_match_numpy(fn, monkeypatch):
    for module, name in [(_stages, "LONG_ROW"), (distribute_rows, "LONG_ROW"), (distribute_rows, "_LARGE")]:
        monkeypatch.setattr(module, name, 9)
    x = np.random.default_rng(0).standard_normal((2, 5, 17))
    assert len(explain(fn, x).kernels) > 1
    assert_same_call(interpreted(fn, UNMAPPED), fn, lambda: (x,), Tolerance.LOOSE, check_order=False)


def test_a_product_in_tiles_with_ragged_edges(monkeypatch):
    monkeypatch.setattr(fuse_epilogues, "_TRIP_TERMS", 10**6)
    rng = np.random.default_rng(0)
    args = [rng.integers(-9, 9, shape).astype(np.float32) for shape in [(22, 10), (10, 20), 20]]
    assert "a product in tiles" in str(explain(kernels.linear_relu, *args))
    assert np.array_equal(interpreted(kernels.linear_relu, PASSES)(*args), kernels.linear_relu(*args))


def test_explain_shows_copies_and_what_stays_on_the_host():
    def smooth_then_accumulate(u, steps):
        for _ in range(steps):
            u[1:] = u[1:] + u[:-1]
        for i in range(1, len(u)):
            u[i] += u[i - 1] / 2

    text = str(explain(smooth_then_accumulate, np.ones(5000), 100))
    assert re.findall(r"copies array input 1 to the (.*),", text) == ["device", "host"]
    assert "runs on the host: its outer loop is serial" in text


@np.errstate(all="ignore")
def test_a_variance_in_one_pass_is_accurate_on_awkward_columns():
    x = awkward_columns(300)
    np.testing.assert_allclose(interpreted(column_variance, UNMAPPED)(x), x.var(axis=0), rtol=1e-10, atol=1e-28)


@np.errstate(all="ignore")
def test_scattered_sums_are_accurate_over_the_whole_range(short_loops_are_spread):
    got, want = (fn(*awkward_addends(200)) for fn in (interpreted(add_at, UNMAPPED), add_at))
    np.testing.assert_allclose(got, want, rtol=1e-13)
    assert np.signbit(got[7:]).tolist() == [False, True]


@np.errstate(all="ignore")
def test_extrema_of_floats_keep_their_order_as_integers(short_loops_are_spread):
    got, want = (fn(*awkward_addends(200)) for fn in (interpreted(extrema_at, UNMAPPED), extrema_at))
    np.testing.assert_array_equal(got, want)


def test_wide_literals_go_to_constant_memory_while_there_is_room(monkeypatch):
    monkeypatch.setattr(constant_pool, "_CAPACITY", 1)
    half, third, tenth = "0d3FE0000000000000", "0d3FD5555555555555", "0d3FB999999999999A"
    given = [".address_size 64", f"mul.rn.f64 %a, %b, {half};", f"fma.rn.f64 %a, %b, {third}, {tenth};"]
    assert constant_pool.pool_constants("\n".join(given)).splitlines() == [
        given[0],
        f".const .align 8 .f64 $pool[] = {{{third}}};",
        given[1],
        f"{{ .reg .f64 %constant0; ld.const.f64 %constant0, [$pool+0]; fma.rn.f64 %a, %b, %constant0, {tenth}; }}",
    ]
