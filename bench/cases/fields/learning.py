"""Neural-network layers and training, without a framework."""

import numpy as np

from bench.cases.registry import registrar, size

PROGRAMS = []
program = registrar(PROGRAMS)


def conv_args(rng, scale):
    n = size(40, scale, 2)
    images = rng.standard_normal((8, n, n, 8), dtype=np.float32)
    return images, rng.standard_normal((3, 3, 8, 16), dtype=np.float32), rng.standard_normal(16, dtype=np.float32)


@program(conv_args)
def conv_layer(x, weights, bias, stride=1, pad=1):
    """Convolve NHWC images, one output pixel at a time, and apply ReLU."""
    x = np.pad(x, ((0, 0), (pad, pad), (pad, pad), (0, 0)))
    N, H, W, _ = x.shape
    K, _, _, filters = weights.shape
    rows, cols = (H - K) // stride + 1, (W - K) // stride + 1
    out = np.empty((N, rows, cols, filters), dtype=x.dtype)
    for i in range(rows):
        for j in range(cols):
            patch = x[:, i * stride : i * stride + K, j * stride : j * stride + K, :, np.newaxis]
            out[:, i, j, :] = np.sum(patch * weights, axis=(1, 2, 3))
    return np.maximum(out + bias, 0)


def pool_args(rng, scale):
    n = size(32, scale, 2)
    x = rng.standard_normal((16, 16, 2 * n, 2 * n), dtype=np.float32)
    return x, rng.standard_normal((16, 16, n, n), dtype=np.float32)


@program(pool_args)
def max_pool_with_gradient(x, grad_out, pool=2):
    """Max-pool NCHW activations and send the gradient back to the winners."""
    N, C, H, W = x.shape
    assert H % pool == 0 and W % pool == 0, "the window must tile the image"
    windows = x.reshape(N, C, H // pool, pool, W // pool, pool)
    out = windows.max(axis=(3, 5))
    winners = windows == out[:, :, :, None, :, None]
    grad_in = winners * grad_out[:, :, :, None, :, None]
    return out, grad_in.reshape(x.shape)


class Dense:
    def __init__(self, rng, inputs, outputs):
        self.W = rng.standard_normal((inputs, outputs)) / np.sqrt(inputs)
        self.b = np.zeros(outputs)

    def forward(self, x):
        return x @ self.W + self.b

    def backward(self, x, grad, lr):
        grad_x = grad @ self.W.T
        self.W -= lr * x.T @ grad
        self.b -= lr * grad.sum(axis=0)
        return grad_x


def mlp_args(rng, scale):
    X = rng.standard_normal((size(8000, scale), 20))
    return [Dense(rng, 20, 32), Dense(rng, 32, 16), Dense(rng, 16, 4)], X, X[:, :4].argmax(axis=1)


@program(mlp_args)
def mlp_training(layers, X, labels, epochs=3, batch=32, lr=0.05):
    """Train a tanh classifier by minibatch gradient descent and return the loss of each epoch."""
    history = np.zeros(epochs)
    for epoch in range(epochs):
        for start in range(0, len(X), batch):
            y = labels[start : start + batch]
            activations = [X[start : start + batch]]
            for layer in layers[:-1]:
                activations.append(np.tanh(layer.forward(activations[-1])))
            logits = layers[-1].forward(activations[-1])
            probs = np.exp(logits - logits.max(axis=1, keepdims=True))
            probs /= probs.sum(axis=1, keepdims=True)
            history[epoch] -= np.log(probs[np.arange(len(y)), y]).sum()
            grad = (probs - np.eye(probs.shape[1])[y]) / len(y)
            for layer, a in zip(layers[::-1], activations[::-1], strict=True):
                grad = layer.backward(a, grad, lr) * (1 - a**2)
    return history / len(X)
