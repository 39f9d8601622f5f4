"""Kernels of the speed suite as functions to differentiate: each ends in a sum of squares."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bench.cases import kernels
from bench.harness.suites import CASES


class Loss(NamedTuple):
    fn: Callable
    argnums: tuple[int, ...]  # every floating-point argument

    def arguments(self, scale: float = 1) -> tuple:
        return CASES[f"kernels/{self.fn.__name__}"].arguments(scale)


def softmax(x):
    return np.sum(kernels.softmax(x) ** 2)


def residual_layer_norm(x, residual, gain, bias):
    return np.sum(kernels.residual_layer_norm(x, residual, gain, bias) ** 2)


def black_scholes(spot, strike, years, rate, vol):
    call, put = kernels.black_scholes(spot, strike, years, rate, vol)
    return np.sum(call**2 + put**2)


def gravity(position, mass):
    return np.sum(kernels.gravity(position, mass) ** 2)


def heat_steps(u, steps):
    return np.sum(kernels.heat_steps(u.copy(), steps) ** 2)


LOSSES = {
    fn.__name__: Loss(fn, tuple(range(count)))
    for fn, count in [(softmax, 1), (residual_layer_norm, 4), (black_scholes, 5), (gravity, 2), (heat_steps, 1)]
}
