"""For arrays and numbers unlike the example, a loaded program gives the plain function's result or a TypeError."""

import types

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from tests.support.compare import assert_same_call, assert_same_value

X = np.arange(12.0).reshape(3, 4)

# Layouts


def write_through_ravel(a):
    a.ravel()[0] = 9


def write_through_a_new_array(a):
    b = a + 1
    b.reshape(-1)[0] = 9
    return b.sum()


def write_if_contiguous(a):
    np.ascontiguousarray(a)[0] = 9


@pytest.mark.parametrize(
    "function",
    [
        write_through_ravel,
        write_through_a_new_array,
        write_if_contiguous,
        lambda a: a.ravel("K").tolist(),
        lambda a: (a * 2).flatten("A"),
        lambda a: a.flags.c_contiguous,
        lambda a: a.strides,
        lambda a: a.reshape(-1),
        lambda a: a.tobytes("A"),
        lambda a: as_strided(a, (2,), (8,)).sum(),
        lambda a: types.SimpleNamespace(row=a[0]),
    ],
)
def test_an_array_is_not_copied_where_the_program_could_tell(reloaded, function):
    loaded = reloaded(function, X.copy())
    assert_same_call(loaded, function, lambda: (X[:2].copy(),))
    with pytest.raises(TypeError, match=r"float64\[:, :\] in C order.*\n  The memory layout of \w+ is not"):
        loaded(X.copy().T)


def test_such_a_program_takes_the_layout_of_its_example(reloaded):
    loaded = reloaded(write_through_ravel, X.copy()[:, ::2])
    assert_same_call(loaded, write_through_ravel, lambda: (np.ones((4, 6))[:, ::2][:, :2],))


def test_reshaping_only_to_read_allows_any_layout(reloaded):
    def function(a, v):
        out = np.zeros(12)
        out[:] = v.ravel()
        return a.reshape(2, -1).sum(axis=1), out

    assert_same_call(reloaded(function, X, X.ravel()), function, lambda: (X.T, np.arange(24.0)[::2]))


@pytest.mark.parametrize("layout", [np.transpose, lambda a: a[::-1, ::2]])
def test_results_view_the_argument_and_not_its_copy(reloaded, layout):
    def views(a):
        return [a, a[1:, ::-1].T, {"cell": a[1, 1, ...], "diagonal": a.diagonal()}]

    given = layout(X.copy())
    got = reloaded(views, X)(given)
    given *= 2
    assert got[0] is given
    for a, b in zip([got[1], *got[2].values()], [given[1:, ::-1].T, *views(given)[2].values()], strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


def test_other_results_do_not_fix_the_layout(reloaded):
    def halved(a, steps):
        totals = []
        for _ in range(steps):
            a = a / 2
            totals.append(a[0, 0])
        return a, totals

    loaded, given = reloaded(halved, X, 2), X[::-1, ::2]
    assert loaded(given, 0)[0] is given
    np.testing.assert_equal(loaded(given, 2), halved(given, 2))


def test_a_copy_never_hides_that_arguments_share_memory(reloaded):
    def bump(a, others):
        others[0][...] += 1
        return a.sum()

    loaded, a = reloaded(bump, X.copy(), [X.copy()]), X.copy()
    assert_same_call(loaded, bump, lambda: (X.T, [X.copy()]))
    with pytest.raises(TypeError):
        loaded(a.T, [a])
    with pytest.raises(TypeError):
        reloaded(lambda a: a.fill(1), X.copy())(as_strided(a, (2, 2), (8, 8)))


def test_a_read_only_example_does_not_forbid_writes(reloaded):
    given = X.copy()
    reloaded(lambda a: a.fill(1), np.broadcast_to(X, X.shape))(given)
    assert (given == 1).all()


# Numbers


def test_numpys_scalars_pass_for_pythons_where_nothing_changes(reloaded):
    def step(x, dt, grid, n):
        return x[:n] * (dt / grid.dx) + grid.shift[0]

    def arguments(real, integer):
        return X, real(0.3), types.SimpleNamespace(dx=real(0.7), shift=(real(2),)), integer(2)

    loaded = reloaded(step, *arguments(float, int))
    for real, integer in [(np.float64, int), (float, np.int64), (np.float64, np.int64), (float, int)]:
        assert_same_value(loaded(*arguments(real, integer)), step(*arguments(real, integer)))
    with pytest.raises(ZeroDivisionError):
        loaded(X, 1.0, types.SimpleNamespace(dx=0.0, shift=(1.0,)), 2)
    with pytest.raises(TypeError, match="differ from NumPy's"):
        loaded(X, np.float64(1), types.SimpleNamespace(dx=0.0, shift=(1.0,)), 2)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, a, b: x.astype("f4") * a + x * b,
        lambda x, a, b: (a + 1, (x * b).sum()),
        lambda x, a, b: x * b * (type(a) is float),
    ],
)
def test_they_are_refused_where_something_does(reloaded, function):
    loaded = reloaded(function, X, 0.1, 0.2)
    assert_same_call(loaded, function, lambda: (X, 0.1, np.float64(3)))
    with pytest.raises(TypeError, match=r"was given \(float64\[3, 4\], np.float64, float\)"):
        loaded(X, np.float64(0.1), 0.2)
