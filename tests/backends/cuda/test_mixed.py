"""Functions that cannot be compiled whole, on arrays that are on the GPU."""

import numpy as np
import pytest

import jitcore

pytestmark = [
    pytest.mark.usefixtures("device"),
    pytest.mark.filterwarnings("ignore:.*runs (in part )?as plain Python(?!.*bug):jitcore.FallbackWarning"),
]
X = np.linspace(0, 1, 40)


def opaque(x=None):
    return eval("x")


def assert_matches_on_gpu(fn, *rest):
    host, on_gpu, compiled = X.copy(), jitcore.to_device(X), jitcore.jit(fn)
    for _ in range(2):
        want, got = fn(host, *rest), compiled(on_gpu, *rest)
        for ours, theirs in zip((on_gpu, *got), (host, *want), strict=True):
            assert (type(ours) is type(on_gpu)) == (type(theirs) is np.ndarray)
            assert (ours is on_gpu) == (theirs is host)
            np.testing.assert_allclose(np.asarray(ours, float), np.asarray(theirs, float))
    return compiled


def with_a_progress_bar(u, steps):
    for _ in opaque(iter(range(steps))):
        u[1:] += 0.1 * u[:-1]
        v = u * 2
    return u, v


def with_snapshots(u, steps):
    totals = []
    for step in opaque(iter(range(steps))):
        u[1:] += 0.1 * u[:-1]
        if step == 1:
            totals.append(float(opaque(u).sum()))
    return u * 2, totals[0]


def python_writes_through_a_view(u, steps):
    tail = u[20:]
    u *= 2
    opaque(u)[25] = 7
    tail += 1
    return tail.sum(), u.sum()


def python_keeps_an_array(u, steps):
    kept = opaque([u[:5]])
    for _ in range(steps):
        u += 1
    return opaque(kept)[0].sum(), u


def python_gets_an_operand(u, steps):
    return opaque(np.histogram)(u * u + 1, 3)[0], opaque(type)(u + 1 - u) is np.ndarray


def a_surprise_after_a_write(u, steps):
    u += 1
    n = (steps + 2**30) ** 3
    u += n % 7
    return u, n % 11


def a_surprise_in_a_region(u, steps):
    opaque()
    u += 1
    n = (steps + 2**30) ** 3
    u += n % 7
    return u, n % 11


def with_a_closure(u, steps):
    u += 1
    return opaque(lambda: u.sum())(), u


@pytest.mark.parametrize(
    "fn",
    [
        with_a_progress_bar, with_snapshots, python_writes_through_a_view, python_keeps_an_array,
        python_gets_an_operand, a_surprise_after_a_write, a_surprise_in_a_region, with_a_closure,
    ],
)  # fmt: skip
def test_it_matches_numpy(fn):
    assert_matches_on_gpu(fn, 4)


@pytest.mark.parametrize(("fn", "downloads"), [(with_a_progress_bar, 0), (with_snapshots, 1)])
def test_arrays_stay_on_the_device_between_regions(fn, downloads, simulator):
    compiled, u = jitcore.jit(fn), jitcore.to_device(X)
    compiled(u, 6)
    simulator.log.clear()
    compiled(u, 6)
    assert (simulator.log.count("download"), simulator.log.count("upload")) == (downloads, 0)
    assert simulator.log.count("launch") >= 6
