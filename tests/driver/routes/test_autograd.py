"""Jitted functions as nodes of PyTorch's autograd."""

import numpy as np
import pytest

import jitcore

torch = pytest.importorskip("torch")


def leaf(*values, dtype=torch.float64):
    return torch.tensor(values, dtype=dtype, requires_grad=True)


@jitcore.jit
def model(p, x, *, power):
    y = np.sin(p["w"] * x) ** power
    return {"y": y, "total": np.sum(y * p["again"]), "best": np.argmax(y), "name": "model"}


def test_first_and_second_derivatives():
    def outputs(w, x):
        result = model({"w": w, "n": 1, "again": w}, x, power=2)
        assert result["name"] == "model"
        assert not result["best"].requires_grad
        return result["y"], result["total"]

    assert torch.autograd.gradcheck(outputs, (leaf(0.3, 0.7), leaf(1.0, 2.0)))
    assert torch.autograd.gradgradcheck(outputs, (leaf(0.3, 0.7), leaf(1.0, 2.0).detach()))


def test_complex_numbers_follow_pytorch():
    assert torch.autograd.gradcheck(jitcore.jit(lambda z: z * np.abs(z)), (leaf(1 + 2j, dtype=torch.complex128),))


def test_changes_between_the_passes_are_errors():
    scale, x = np.ones(1), torch.ones(1, dtype=torch.float64)
    f = jitcore.jit(lambda w, x: w * x * scale)
    first, second = f(leaf(1.0), x), f(leaf(1.0), x.clone())
    x += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        first.backward()
    scale += 1
    with pytest.raises(RuntimeError, match="has changed since the forward pass"):
        second.backward()


def test_a_write_that_would_lose_a_gradient_is_an_error():
    with pytest.raises(RuntimeError, match="write to a copy"):
        jitcore.jit(lambda w: np.negative(w, out=w))(leaf(1.0) * 2)
    with pytest.raises(RuntimeError, match="write to a copy"):
        jitcore.jit(lambda w, out: np.negative(w, out=out))(leaf(1.0), torch.zeros(1, dtype=torch.float64))
