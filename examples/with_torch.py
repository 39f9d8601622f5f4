"""A NumPy function on PyTorch's CPU tensors, which are not copied."""

import numpy as np
import torch

import jitcore


@jitcore.jit(strict=True)
def descend(weights, gradient, rate):
    weights -= rate * np.clip(gradient, -1, 1)
    return np.abs(weights).max()


if __name__ == "__main__":
    weights = torch.zeros(4)
    largest = descend(weights, torch.tensor([-3.0, -0.5, 0.0, 2.0]), 0.5)
    assert weights.tolist() == [0.5, 0.25, 0.0, -0.5]
    print(weights, largest)
