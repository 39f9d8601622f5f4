"""Derivatives and batches of arrays on the GPU, against the CPU's and against finite differences."""

import numpy as np
import pytest
from scipy import special

import jitcore
from jitcore.autodiff.reverse import checkpoints
from jitcore.passes.gpu.placement import choose_device
from tests.autodiff import generated, test_custom, test_programs, test_rules, test_singular_points
from tests.autodiff.differences import check_both_modes, check_gradient, compiled, sample
from tests.autodiff.programs import PROGRAMS
from tests.autodiff.test_arrays import EXPRESSIONS
from tests.autodiff.test_kernels import GATHERS, gradient_of_gather
from tests.autodiff.test_routines import CASES, V, draws
from tests.support.interpreted import interpreted


def model(x):
    y = np.sin(np.outer(x, x))
    y[1:] *= y[:-1].max(axis=0)
    return np.linalg.solve(y + 8 * np.eye(len(x)), np.abs(np.fft.fft(np.sort(x))))


def transformed(x):
    hessians = jitcore.vmap(jitcore.hessian(lambda r: np.tanh(r @ x) ** 2))(np.outer(x, x) / 8)
    return jitcore.jvp(model, (x,), (x,))[1] + jitcore.vjp(model, x)[1](x)[0] + hessians


def test_as_on_the_cpu(device):
    x = sample(4)
    found = jitcore.jit(transformed, strict=True)(jitcore.to_device(x))
    np.testing.assert_allclose(np.asarray(found), interpreted(transformed)(x), rtol=1e-9)


def test_vjp_from_python_leaves_its_arrays_on_the_device(device, monkeypatch):
    """CuPy's and PyTorch's refuse to become NumPy's."""
    x = jitcore.to_device(V)
    with monkeypatch.context() as patch:
        patch.setattr(type(x), "__array__", lambda *args, **keywords: pytest.fail("copied to the host"))
        (found,) = jitcore.vjp(lambda x: x * x, x)[1](x)
    np.testing.assert_allclose(np.asarray(found), 2 * V * V)


@pytest.fixture
def on_gpu(gpu, monkeypatch):
    """Even the smallest kernels of a loop are launched."""
    monkeypatch.setattr(choose_device, "_TINY", 0)
    return generated.on_gpu


@pytest.mark.parametrize("name", CASES)
def test_routine(name, on_gpu):
    """The signs of eigenvectors and singular vectors are cuSOLVER's there, so their squares are compared."""
    fn, *args = CASES[name]
    squares = lambda *args: tuple([x * np.conj(x) for x in fn(*args)])  # noqa: E731
    check_both_modes(squares if name in ("eigh", "svd", "full factors") else fn, *args, run=on_gpu)


def test_quantiles_that_skip_nan_for_unknown_sizes(on_gpu):
    check_both_modes(*CASES["skipping NaN"], run=lambda fn: compiled(fn, device="cuda", size_optimizations=False))


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_expression(name, on_gpu):
    check_both_modes(EXPRESSIONS[name], sample(3, 4), sample(4), run=on_gpu)


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name, on_gpu):
    fn, (x, *rest) = PROGRAMS[name]
    check_both_modes(lambda x: fn(x, *rest), x, run=on_gpu)


@pytest.mark.parametrize("part", range(8))
def test_element_wise_rules(part, on_gpu):
    names = list(test_rules.FORMULAS)[part::8]
    functions = [test_rules.binary(name) for name in names]
    points = [np.resize(test_rules.DOMAINS.get(name, test_rules.POINTS), (2, 2)).T for name in names]
    check_both_modes(
        lambda *points: tuple([f(*xy) for f, xy in zip(functions, points, strict=True)]), *points, run=on_gpu
    )


def test_the_higher_derivatives_of_gammaln(on_gpu):
    check_both_modes(jitcore.vmap(jitcore.grad(jitcore.grad(special.gammaln))), V, run=on_gpu)


def test_draws_by_their_parameters(on_gpu):
    check_gradient(draws, V, run=on_gpu)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("fn", test_singular_points.UNSELECTED)
def test_an_infinite_slope_that_is_not_selected(fn, on_gpu):
    check_gradient(fn, test_singular_points.X, run=on_gpu)


def test_rules_of_ones_own(on_gpu):
    check_both_modes(test_custom.repeated, V, run=on_gpu)
    check_gradient(lambda d, u: test_custom.implicit_steps(d, u).sum(), V, V + 1, run=on_gpu)


def test_checkpoints(on_gpu, monkeypatch):
    monkeypatch.setattr(checkpoints, "SMALL_RECORD", 0)
    monkeypatch.setattr(checkpoints, "SMALL_TAPE", 0)
    check_gradient(lambda u, steps: test_programs.stepping(u * 1, steps), V, 7, run=on_gpu)


@pytest.mark.parametrize("name", GATHERS)
def test_the_gradient_of_a_gather_has_the_same_bits_on_every_run(name, on_gpu):
    gradient, args, expected = gradient_of_gather(name)
    run, args = on_gpu(gradient), [jitcore.to_device(x) for x in args]
    first, *others = (np.asarray(run(*args)) for _ in range(5))
    np.testing.assert_allclose(first, expected, atol=1e-11)
    np.testing.assert_array_equal(others, [first] * 4)


@pytest.mark.parametrize("seed", range(24))
def test_generated_program(seed, on_gpu):
    if (outcome := generated.check(seed, on_gpu)) != "right":
        pytest.skip(outcome)


def test_pytorch_autograd(gpu):
    torch = pytest.importorskip("torch")
    w, x = (torch.tensor(sample(*shape), device="cuda", requires_grad=True) for shape in [(4, 3), (5, 4)])
    layer = jitcore.jit(lambda w, x: (np.tanh(x @ w / 4), np.linalg.slogdet(w.T @ w)[1]))
    assert all(y.is_cuda and y.requires_grad for y in layer(w, x))
    assert torch.autograd.gradcheck(layer, (w, x))
    assert torch.autograd.gradgradcheck(layer, (w, x))
