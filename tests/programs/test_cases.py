"""Kernels, whole programs and corners of NumPy, compiled as they stand and compared with NumPy."""

import functools

import pytest

import jitcore
from bench.cases import fields, kernels, programs
from tests.programs import semantics
from tests.support.compare import assert_matches

SCALES = (0.01, 0.023)
CONFLICTING_MEMORY_ORDERS = {"transpose_add"}
MATRIX_PRODUCTS = {"matmul", "addmm"}
EXPECTED_WARNINGS = ("RuntimeWarning", "PendingDeprecationWarning", "jitcore.FallbackWarning")


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def builders(case):
    return [functools.partial(case.arguments, scale, seed) for seed, scale in enumerate(SCALES)]


@each(kernels.KERNELS)
@pytest.mark.parametrize("size_optimizations", [True, False], ids=["sized", "unsized"])
def test_kernel_matches_numpy(case, size_optimizations):
    check_order = case.name not in CONFLICTING_MEMORY_ORDERS
    assert_matches(case.fn, *builders(case), loose=True, check_order=check_order, size_optimizations=size_optimizations)


@each(kernels.KERNELS)
def test_kernel_is_fused(case):
    report = jitcore.jit(case.fn, strict=True).explain(*case.arguments(SCALES[-1]))
    assert set(report.library_calls) <= MATRIX_PRODUCTS
    if case.launches is not None:
        assert 1 <= len(report.kernels) <= case.launches


@each(programs.PROGRAMS + fields.PROGRAMS)
def test_program_matches_numpy(case):
    assert_matches(case.fn, *builders(case), loose=True)


@pytest.mark.filterwarnings(*(f"ignore::{category}" for category in EXPECTED_WARNINGS))
@pytest.mark.parametrize(("fn", "calls"), [pytest.param(*case, id=case[0].__name__) for case in semantics.CASES])
def test_corner_matches_numpy(fn, calls):
    assert_matches(fn, *calls, strict=fn.__name__ not in semantics.MAY_FALL_BACK)
