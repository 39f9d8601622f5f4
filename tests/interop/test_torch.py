"""PyTorch's CPU tensors are passed and returned without a copy."""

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
    with pytest.raises(TypeError, match="detach"):
        f(x)
    with torch.no_grad():
        assert f(x).tolist() == [2, 2]
