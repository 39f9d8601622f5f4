"""How a function and the builder of its arguments become an entry in a list of cases."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    """A plain NumPy function. It may write to its arguments, so build them afresh for every call."""

    fn: Callable
    make_args: Callable[[np.random.Generator, float], tuple]
    launches: int | None = None  # the most generated kernels that one call may need, where that is known

    @property
    def name(self) -> str:
        return self.fn.__name__

    def arguments(self, scale: float = 1, seed: int = 0) -> tuple:
        """Fresh arguments. The work grows linearly with `scale`, and 1 is the size to time."""
        return self.make_args(np.random.default_rng(seed), scale)


def registrar(cases: list[Case], launches: int | None = None) -> Callable:
    """Return a decorator, used as `@register(make_args)`, that appends its function to `cases`."""

    def register(make_args, launches=launches):
        def append(fn):
            cases.append(Case(fn, make_args, launches))
            return fn

        return append

    return register


def size(n: int, scale: float, power: float = 1) -> int:
    """A length that is `n` at scale 1 and makes work of order length**power linear in scale."""
    return max(4, round(n * scale ** (1 / power)))
