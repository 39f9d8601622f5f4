"""A large program, for timing the compiler. With `jax.numpy` as `np`, JAX runs the same source."""

import math

import numpy
import numpy as np

WIDTH, HEADS, VOCABULARY = 64, 4, 96


def layer_norm(x, gain, bias):
    return gain * (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) + bias


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3)))


def attention(x, layer):
    batch, length, _ = x.shape
    parts = np.split(x @ layer["qkv"], 3, axis=-1)
    q, k, v = (part.reshape(batch, length, HEADS, -1).transpose(0, 2, 1, 3) for part in parts)
    scores = q @ k.swapaxes(-1, -2) / math.sqrt(WIDTH // HEADS)
    heads = softmax(np.where(np.tril(np.ones((length, length), bool)), scores, -1e9)) @ v
    return heads.transpose(0, 2, 1, 3).reshape(x.shape) @ layer["out"]


def loss(weights, tokens, targets):
    x = weights["tokens"][tokens] + weights["positions"]
    for layer in weights["layers"]:
        x = x + attention(layer_norm(x, layer["gain1"], layer["bias1"]), layer)
        x = x + gelu(layer_norm(x, layer["gain2"], layer["bias2"]) @ layer["up"]) @ layer["down"]
    probabilities = softmax(x @ weights["tokens"].T)
    return -np.mean(np.log(np.take_along_axis(probabilities, targets[..., None], -1)))


def descend(weights, slopes):
    if isinstance(weights, dict):
        return {name: descend(weights[name], slopes[name]) for name in weights}
    if isinstance(weights, list):
        return [descend(w, s) for w, s in zip(weights, slopes, strict=True)]
    return weights - 0.01 * slopes


def training_step(value_and_grad):
    """One step of gradient descent, which gives the loss and the new weights."""
    differentiated = value_and_grad(loss)

    def step(weights, tokens, targets):
        value, slopes = differentiated(weights, tokens, targets)
        return value, descend(weights, slopes)

    return step


def arguments(layers, batch=8, length=64):
    rng = numpy.random.default_rng(0)

    def normal(*shape):
        return rng.standard_normal(shape, numpy.float32) / math.sqrt(shape[0])

    matrices = {"qkv": (WIDTH, 3 * WIDTH), "out": (WIDTH, WIDTH), "up": (WIDTH, 4 * WIDTH), "down": (4 * WIDTH, WIDTH)}
    shapes = matrices | dict.fromkeys(["gain1", "bias1", "gain2", "bias2"], (WIDTH,))
    weights = {
        "tokens": normal(VOCABULARY, WIDTH),
        "positions": normal(length, WIDTH),
        "layers": [{name: normal(*shape) for name, shape in shapes.items()} for _ in range(layers)],
    }
    return weights, *rng.integers(0, VOCABULARY, (2, batch, length))
