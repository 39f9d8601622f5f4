import numpy as np

import jitcore
from jitcore.passes.routines import uniques
from tests.passes.routines.checking import assert_gpu_form_matches, library_calls

RNG = np.random.default_rng(0)
COLLIDING = np.arange(200, dtype=np.uint64) * np.uint64(pow(uniques._GOLDEN, -1, 2**64))


def test_only_the_distinct_numbers_are_sorted_if_they_are_few(numpy_sorts):
    def groups(x):
        return np.unique(x, True, True, True)

    compiled = jitcore.jit(groups, strict=True, size_optimizations=False)
    few = RNG.choice([np.nan, -np.nan, 0.0, -0.0, np.inf, *RNG.standard_normal(200)], 5000)
    assert numpy_sorts(compiled, groups, few) == [203]
    for x in (RNG.random(5000), RNG.choice(COLLIDING.view(float)[COLLIDING < 2**62 * 1.99], 5000), few[:1000]):
        assert numpy_sorts(compiled, groups, x) == [len(x)]


def test_any_shape_and_dtype_needs_no_python(numpy_sorts):
    def groups(k, x):
        return (
            np.unique(k, return_inverse=True),
            np.unique(x, return_counts=True),
            np.unique(x > 1, return_inverse=True),
        )

    args = RNG.integers(-9, 9, (70, 80)).T, RNG.choice([np.nan, 1, 2, -np.inf], (3, 5)).astype("f2")
    assert numpy_sorts(jitcore.jit(groups, strict=True), groups, *args) == [18, 15, 15]


def test_membership():
    def among(x, members):
        return np.isin(x, members, invert=True)

    compiled, x = jitcore.jit(among, strict=True), RNG.choice([np.nan, 0.0, *range(1, 999)], (70, 70))
    assert library_calls(compiled, among, x, np.array([np.nan, -0.0, *range(0, 900, 3)])) == []


def test_membership_with_its_arguments_the_other_way_round():
    def among(x, members):
        return np.isin(test_elements=members, element=x)

    library_calls(jitcore.jit(among, strict=True), among, np.arange(5000), np.arange(5000) * 2)


def test_the_form_for_a_gpu():
    x = np.array([3, np.nan, 0, 3, -1, np.nan, 7, 3, -0.0, -1, 2])
    assert_gpu_form_matches(lambda x: np.unique(x, True, True, True), x)
    assert_gpu_form_matches(lambda k: np.unique(k, return_inverse=True), np.arange(6, dtype="i1").reshape(2, 3).T % 4)
    assert_gpu_form_matches(lambda x: np.unique(x, return_counts=True), x[:8])


def test_membership_on_a_gpu():
    def among(x, k):
        return np.isin(x, k), np.isin(k, x, invert=True), np.isin(x, x[:3])

    assert_gpu_form_matches(among, np.array([3, np.nan, -0.0, 2.5, 99, -7]), np.array([[3, 0, 2], [-1, 3, 8]], "i2"))


def test_a_cpu_builds_other_set_routines_of_these():
    def sets(rows, x):
        return np.unique(rows, return_counts=True, axis=0), np.intersect1d(x, rows), np.isin(x, [3, 4], invert=True)

    args = RNG.integers(0, 9, (2100, 2)), RNG.integers(3, 5000, 4200)
    assert len(library_calls(jitcore.jit(sets, strict=True), sets, *args)) == 1  # the sort in place of `intersect1d`
