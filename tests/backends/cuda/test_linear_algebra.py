"""cuSOLVER's and cuBLAS's routines. A GPU gets large matrices, and the simulator small ones in their place."""

import ctypes
import math
import sys
import warnings

import numpy as np
import pytest
import scipy.linalg

import jitcore
from jitcore.driver import host_trips
from jitcore.ir import ops
from jitcore.ir.types import ArrayType
from jitcore.passes.options import Options
from jitcore.passes.routines.linalg import on_gpu
from jitcore.passes.routines.lower_routines import lower_routines_for_gpu
from jitcore.passes.simplify.cse import cse
from jitcore.runtime.cuda import cusolver, libraries
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.tracer import trace
from tests.backends.cuda.conftest import missing_gpu
from tests.backends.cuda.simulator import memory_at
from tests.support.compare import Tolerance, assert_same_call
from tests.support.interpreted import SiteHost, interpreted

N = 7 if missing_gpu() else 150
needs_gpu = pytest.mark.skipif(bool(missing_gpu()), reason="too large to simulate")
OPEN_CUSOLVER = libraries.open_cusolver

pytestmark = [pytest.mark.usefixtures("device"), pytest.mark.filterwarnings("error::jitcore.FallbackWarning")]


@pytest.fixture(autouse=True)
def every_size_counts(monkeypatch):
    """So any library call on the host fails the test."""
    monkeypatch.setattr(host_trips, "LARGE", 1)
    monkeypatch.setattr(on_gpu, "_FEWEST", 1)


def general(*shape, dtype="d"):
    real, imaginary = np.random.default_rng(0).standard_normal((2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def positive(*shape, dtype="d"):
    """Each triangle is that of a positive definite matrix, and the two differ."""
    x = general(*shape, shape[-1], dtype=dtype)
    return (x * (1 - np.eye(shape[-1])) + 4 * shape[-1] * np.eye(shape[-1])).astype(dtype)


def compiled_for_gpu(function):
    return jitcore.jit(function, device="cuda", strict=True, cache=False)


def check(function, *args, lower=compiled_for_gpu):
    compiled = lower(function)
    assert_same_call(compiled, function, lambda: args, Tolerance.LOOSE)
    return compiled


def run_routine(kind, machine, op, operands, evaluate=ops.LAPACK.evaluate):
    if op.attrs["name"] == "fft":
        return evaluate(machine, op, operands)
    arrays = [machine.python(x) for x in op.operands if isinstance(x.type, ArrayType)]
    rank, status = op.attrs["stack"], (ctypes.c_int64 * 2)()
    pointers, steps = [x.ctypes.data for x in arrays], [x.strides[rank - 1] if rank else 0 for x in arrays]
    dimensions = [math.prod(arrays[0].shape[:rank]), *operands[len(arrays) :]]
    words = [(ctypes.c_int64 * len(x))(*x) for x in (pointers, dimensions, steps)]
    cusolver.inner_loop(op.attrs["name"], arrays[0].dtype)(*words, status)
    assert not status[1], libraries.pending.error
    return []


@pytest.fixture
def lower(request, monkeypatch):
    """Simulated kernels are slow, so without a GPU the lowered IR is interpreted, and calls the bindings itself."""
    if N > 7:
        return compiled_for_gpu

    def lowered(function):
        return interpreted(function, [lambda traced: lower_routines_for_gpu(traced, Options())], on_device=True)

    monkeypatch.setattr(request.getfixturevalue("simulator"), "on_device", memory_at)
    monkeypatch.setattr(type(ops.LAPACK), "evaluate", run_routine)
    return lowered


def eliminations(a, b):
    return np.linalg.solve(a, b), np.linalg.inv(a), np.linalg.slogdet(a), np.linalg.det(a / len(b) ** 0.5)


def factors(a, b):
    lower = np.linalg.cholesky(a)
    return np.linalg.cholesky(a, upper=True), np.linalg.solve(lower, b)


def scipy_solves(a, b):
    factor = scipy.linalg.cho_factor(a)
    flipped = scipy.linalg.solve_triangular(a, b, "C", lower=True)
    unit = scipy.linalg.solve_triangular(a / a.shape[-1], b, unit_diagonal=True)
    return np.triu(factor[0]), factor[1], scipy.linalg.cho_solve(factor, b), flipped, unit


def eigenproblems(a):
    values, vectors = np.linalg.eigh(a, "U")
    return values, (vectors * values[..., None, :]) @ vectors.conj().mT, np.linalg.eigvalsh(a)


def singular_values(a):
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return s, (u * s[..., None, :]) @ vh


def complete(a):
    u, _, vh = np.linalg.svd(a)
    q, r = np.linalg.qr(a, "complete")
    return u @ u.conj().mT, vh @ vh.conj().mT, q @ q.conj().mT, q @ r, np.linalg.svd(a, compute_uv=False)


def orthogonal(a):
    return np.linalg.qr(a), np.linalg.qr(a, "r")


QUICK = {
    "eliminations": (eliminations, general(N, N), general(N)),
    "stacked eliminations": (eliminations, general(4, 7, 7, dtype="D"), general(4, 7, 2)),
    "factors": (factors, positive(N, dtype="D"), general(N)),
    "stacked factors": (factors, positive(4, 7, dtype="f"), general(7, dtype="f")),
    "scipy": (scipy_solves, positive(N, dtype="D"), general(N, 2)),
    "eigenproblems": (eigenproblems, positive(N, dtype="D")),
    "stacked eigenproblems": (eigenproblems, positive(4, 5)),
    "stacked singular values": (singular_values, general(4, 5, 3, dtype="D")),
    "complete": (complete, general(N + 2, N)),
    "orthogonal": (orthogonal, general(N, N + 2, dtype="D")),
    "stacked orthogonal": (orthogonal, general(2, 3, 4, dtype="D")),
    "stacked and tall": (singular_values, general(2, 33, 2, dtype="D")),
    "stacked and wide": (singular_values, general(2, 2, 33)),
}


@pytest.mark.parametrize("name", QUICK)
def test_routines_stay_on_the_device(name, lower, monkeypatch):
    monkeypatch.setattr(SiteHost, "call", lambda *args: pytest.fail("left to the library"))
    check(*QUICK[name], lower=lower)


def likelihood(x, y, is_changed=False):
    k = x * 2
    weights = np.linalg.solve(k, y)
    if is_changed:
        k[0] *= 2
    return weights, np.linalg.slogdet(k), np.linalg.inv(k)


def eliminations_in(function, *args):
    traced = trace(function, args, {}, SizeHistory(True, on_device=True)).function
    lowered = lower_routines_for_gpu(cse(traced, Options()), Options())
    return sum(op.attrs["name"] == "getrf" for op in lowered.body.walk() if op.kind is ops.LAPACK)


@pytest.mark.parametrize(
    ("function", "count"),
    [
        (likelihood, 1),
        (lambda x, y: likelihood(x, y + 1j), 2),
        (lambda x, y: likelihood(x, y, True), 3),
        (lambda x, y: np.linalg.inv(np.linalg.cholesky(x).T), 0),
    ],
    ids=["shared", "real and complex", "changed between", "triangular"],
)
def test_a_matrix_is_eliminated_no_more_often_than_it_must_be(function, count, lower):
    compiled = check(function, positive(N), general(N), lower=lower)
    assert eliminations_in(function, positive(N), general(N)) == count
    with warnings.catch_warnings(action="ignore"):
        for bad in (np.ones((N, N)), positive(N) * 1e200, np.where(np.eye(N)[::-1], np.nan, positive(N))):
            assert_same_call(compiled, function, lambda bad=bad: [bad, general(N)], Tolerance.LOOSE)


def test_the_gradient_of_a_cholesky_factor_needs_no_elimination():
    assert eliminations_in(jitcore.grad(lambda x: np.sum(np.linalg.cholesky(x) ** 2)), positive(N)) == 0


def test_the_host_code_calls_cusolver_on_device_memory(simulator):
    check(lambda a: np.linalg.cholesky(a), positive(3))
    assert simulator.log.count("potrf") == 1


@needs_gpu
@pytest.mark.parametrize("dtype", "fdD")
@pytest.mark.parametrize("stack", [(), (2,), (3, 20)], ids=str)
def test_each_type_and_stack(stack, dtype):
    n = 40 if len(stack) == 2 else 130
    check(eliminations, positive(*stack, n, dtype=dtype).mT / n, general(*stack, n, 3, dtype=dtype))
    check(factors, positive(*stack, n, dtype=dtype), general(n, dtype=dtype))
    check(eigenproblems, positive(*stack, n, dtype=dtype))
    check(complete, general(*stack, n, n + 9, dtype=dtype))
    check(singular_values, general(*stack, n + 9, n, dtype=dtype))
    check(orthogonal, general(*stack, n + 9, n, dtype=dtype))
    check(scipy_solves, positive(*stack, n, dtype=dtype), general(n, dtype=dtype))


@needs_gpu
def test_long_stacks_and_low_ranks():
    check(eigenproblems, positive(70_000, 5))
    check(singular_values, general(70_000, 3, 5))
    check(eliminations, positive(70_000, 8) / 8, general(8))
    for shape in [(3000, 5, 5), (9, 40, 7), (9, 7, 40), (5, 40, 35)]:
        for dtype in "dD":
            check(complete, general(*shape, dtype=dtype))
            check(orthogonal, general(*shape, dtype=dtype))
    for shape in [(90, 70), (8, 6, 5)]:
        compiled = check(complete, np.ones(shape))
        assert_same_call(compiled, complete, lambda shape=shape: [np.zeros(shape)], Tolerance.LOOSE)


@pytest.mark.skipif(N > 7, reason="it reads the simulator's log")
def test_a_stack_goes_in_chunks_and_larger_matrices_take_another_routine(simulator, lower, monkeypatch):
    monkeypatch.setattr(cusolver, "_CHUNK_MATRICES", 4)
    monkeypatch.setattr(cusolver, "_JACOBI_SIDE", 4)
    check(lambda a: np.linalg.eigvalsh(a), positive(5, 5), lower=lower)
    assert [name for name in simulator.log if name.startswith("sy")] == ["syevBatched", "syevd"]


@pytest.mark.parametrize("function", [np.linalg.inv, np.linalg.cholesky, scipy.linalg.cholesky])
def test_failures_are_the_librarys_own(function, lower):
    def call(a):
        return function(a)

    compiled = check(call, positive(N), lower=lower)
    twice = positive(N)
    twice[-1] = twice[:, -1] = 0
    with warnings.catch_warnings(action="ignore"):
        for bad in (twice, np.where(np.eye(N)[::-1], np.nan, positive(N)), general(N, N + 1), np.ones((0, 0))):
            assert_same_call(compiled, call, lambda bad=bad: [bad], Tolerance.LOOSE)


def test_a_zero_on_the_diagonal_is_scipys_error(lower):
    compiled = lower(lambda a, b: scipy.linalg.solve_triangular(a, b))
    with pytest.raises(np.linalg.LinAlgError, match="diagonal 0"):
        compiled(1 - np.eye(N), np.zeros(N))


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setattr(libraries, "open_cusolver", OPEN_CUSOLVER.__wrapped__)
    monkeypatch.setattr(libraries, "path_of", libraries.path_of.__wrapped__)
    monkeypatch.setitem(sys.modules, "cuda.pathfinder", None)
    with pytest.raises(RuntimeError, match="need cuSOLVER: pip install cuda-pathfinder nvidia-cusolver"):
        compiled_for_gpu(lambda a: np.linalg.cholesky(a))(positive(3))


def test_a_large_call_on_the_host_warns_once_at_its_line(monkeypatch):
    def spectrum(a):
        return np.linalg.eigvals(a)

    monkeypatch.setattr(host_trips, "LARGE", 8 * 20 * 20)
    compiled = jitcore.jit(spectrum, device="cuda")
    compiled(general(19, 19))
    with pytest.warns(jitcore.FallbackWarning, match=r"(?s)runs on the host.*np\.linalg\.eigvals") as caught:
        compiled(general(20, 20))
    assert [(x.filename, x.lineno) for x in caught] == [(__file__, spectrum.__code__.co_firstlineno + 1)]
    compiled(general(20, 20))
