"""PyTorch's CPU tensors are passed and returned without a copy."""

import contextlib

import numpy as np
import pytest

import jitcore

torch = pytest.importorskip("torch", reason="needs PyTorch: pip install torch")


def test_results_are_tensors():
    f = jitcore.jit(lambda x, w: (np.tanh(x) * w, {"sum": x.sum(), "rows": len(x)}), strict=True)
    x = torch.arange(6.0).reshape(2, 3).T
    scaled, facts = f(x, w=np.float32(2))
    torch.testing.assert_close(scaled, torch.tanh(x) * 2)
    torch.testing.assert_close(facts["sum"], x.sum())
    assert facts["rows"] == 3
    assert type(f(x.numpy(), w=np.float32(2))[0]) is np.ndarray
    assert f.compilations == 1
    assert f.explain(x, w=np.float32(2)).kernels


def test_memory_is_shared():
    @jitcore.jit(strict=True)
    def bump(x):
        x += 1
        return x, x[1:], x[::-1]

    x = torch.arange(3)
    same, tail, backwards = bump(x)
    assert same is x
    assert tail.data_ptr() == x[1:].data_ptr()
    assert (x.tolist(), backwards.tolist()) == ([1, 2, 3], [3, 2, 1])


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
def test_changes_to_containers_reach_the_caller():
    @jitcore.jit
    def step(state):
        state["w"] = state["w"] - state["rate"] * state["g"][0]

    gradients = [torch.ones(2)]
    state = {"w": torch.zeros(2), "g": gradients, "rate": np.float32(0.5)}
    step(state)
    torch.testing.assert_close(state["w"], torch.full((2,), -0.5))
    assert state["g"] is gradients
    assert (type(gradients[0]), type(state["rate"])) == (torch.Tensor, np.float32)


def test_gradients_are_never_dropped_silently():
    f, x = jitcore.jit(lambda x: x + 1), torch.ones(2, requires_grad=True)
    assert f(x).requires_grad
    with torch.no_grad():
        assert f(x).tolist() == [2, 2]


def scale(x, y):
    x *= 10
    return y[1:]


def scale_in_python(x, y):
    exec("x *= 10")
    return y[1:]


def scale_and_fail(x, y):
    x *= 10
    return y[5]


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
@pytest.mark.parametrize("function", [scale, scale_in_python, scale_and_fail])
def test_autograd_notices_writes_and_only_those(function):
    compiled, w = jitcore.jit(function), torch.ones(3, requires_grad=True)
    for _ in range(2):
        x, y = torch.ones(3), torch.ones(3)
        stale, fresh = (w * x).sum(), (w * y).sum()
        with contextlib.suppress(IndexError):
            compiled(x, y=y)
        fresh.backward()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            stale.backward()


def test_autograd_notices_a_write_through_a_result():
    w, y = torch.ones(3, requires_grad=True), torch.ones(3)
    loss = (w * y).sum()
    jitcore.jit(scale)(torch.ones(1), y).zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        assert jitcore.jit(scale)(torch.ones(1), y).tolist() == [0, 0]


def test_writes_go_through_views_that_conjugate_or_negate():
    def shift(x):
        x += 1j if x.dtype.kind == "c" else 1

    compiled, z = jitcore.jit(shift, strict=True), torch.tensor([1 + 2j])
    for _ in range(2):
        compiled(z.conj())
        compiled(z.conj().imag)
    assert z.tolist() == [1 - 2j]
    assert jitcore.jit(lambda a, b: a * b)(z, z.conj()).tolist() == [5]
    with pytest.raises(ValueError, match="read-only"):
        jitcore.jit(scale)(z, z.conj())


def test_tensors_that_are_more_than_their_memory_are_refused():
    class Wrapper(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, *args, **keywords):
            raise AssertionError("nothing may be asked of it")

    f, x, freed = jitcore.jit(lambda x: x + 1), torch.ones(2), torch.ones(4)[1:]
    freed.untyped_storage().resize_(0)
    with torch.autograd.forward_ad.dual_level():
        assert f(x).tolist() == [2, 2]
        with pytest.raises(TypeError, match="tangent"):
            f(torch.autograd.forward_ad.make_dual(x, x))
    with pytest.raises(TypeError, match="a Wrapper decides for itself"):
        f(torch.Tensor._make_wrapper_subclass(Wrapper, (2,)))
    transformed = (lambda: torch.func.vmap(f)(x), lambda: torch.func.jacrev(f)(x))
    for call in (lambda: f(x.to_sparse()), lambda: f(freed), *transformed):
        with pytest.raises(TypeError, match="no plain memory"):
            call()
    assert f(torch.nn.Parameter(x, requires_grad=False)).tolist() == [2, 2]


@pytest.mark.filterwarnings("ignore::jitcore.FallbackWarning")
def test_only_the_changed_items_are_written_back():
    def step(state, items):
        exec("meanwhile()", {"meanwhile": meanwhile})
        state["w"] = state.pop("g") * 2
        items.append(items[0] + 1)

    def meanwhile():
        state["other"], items[1] = 1, "theirs"

    state, items = {"w": torch.zeros(1), "g": torch.ones(1)}, [torch.ones(1), None]
    jitcore.jit(step)(state, items)
    assert (state, items) == ({"w": torch.tensor([2.0]), "other": 1}, [torch.ones(1), "theirs", torch.tensor([2.0])])


def test_autograd_follows_a_pullback():
    x = torch.tensor([1.0, 2.0], dtype=torch.float64, requires_grad=True)
    (slopes,) = jitcore.vjp(lambda y: y**3, x * 1)[1](torch.ones(2, dtype=torch.float64))
    slopes.sum().backward()
    assert x.grad.tolist() == [6, 12]
