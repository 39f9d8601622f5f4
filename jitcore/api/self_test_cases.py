"""The child process of `driver.self_test`. Each case relies on something that differs between systems."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from jitcore.api.jitted import Jitted
from jitcore.runtime import threads
from jitcore.settings import Settings


def vectors_on_threads(x: Any) -> Any:
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def c_library_and_a_large_frame(x: Any) -> Any:
    total = 0.0
    for i in range(len(x)):
        scratch = np.full(3000, math.sin(x[i, 0]))
        total += scratch[int(x[i, 1] * 3000)] ** 1.7 + float(np.float16(x[i, 2]))
    return total


def blas_and_python(x: Any) -> Any:
    return np.linalg.eigvalsh(x @ x.T)[-1]


def a_failed_check(x: Any) -> Any:
    return x[np.arange(len(x)) + int(x[0, 0] + 1)]


def _outcome(function: Callable[[Any], Any], x: Any) -> Any:
    try:
        return function(x)
    except IndexError:
        return -1.0


def main() -> None:
    threads.set_num_threads(3)
    x = np.random.default_rng(0).random((300, 1001))
    for case in (vectors_on_threads, c_library_and_a_large_frame, blas_and_python, a_failed_check):
        compiled, expected = Jitted(case, Settings(strict=True, cache=False)), _outcome(case, x)
        for _ in range(2):  # by the second call the workers are asleep, since comparing takes a while
            result = _outcome(compiled, x)
            if np.shape(result) != np.shape(expected) or not np.allclose(result, expected, rtol=1e-10, atol=0):
                sys.exit(f"{case.__name__} differs from NumPy")


if __name__ == "__main__":
    main()
