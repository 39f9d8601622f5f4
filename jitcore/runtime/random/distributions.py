"""The methods of Generator and RandomState that can be drawn natively, and the code that draws each."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from jitcore.runtime.native.variant_records import Verdict
from jitcore.runtime.platform import libc
from jitcore.runtime.random.generators import LegacyState
from jitcore.toolchain.builder import Val
from jitcore.toolchain.routines import Ref, return_if
from jitcore.toolchain.types import F64, I32, I64, VOID, Type

Given = TypeVar("Given")

_BINOMIAL_BYTES = 256  # room for NumPy's `binomial_t`, which only saves it work between like draws


class Parameter(NamedTuple):
    """Its usual values lie strictly between `low` and `high`, and `example` is one of them."""

    name: str
    default: float | None
    example: float
    low: float = -math.inf
    high: float = math.inf
    is_integer: bool = False


# From a generator's state and the arguments to the number. It may reject them, before it has drawn anything.
Emit = Callable[..., Val]


class Distribution(NamedTuple):
    """One method, as Generator has it and as RandomState has it."""

    parameters: tuple[Parameter, ...]
    modern: Emit | None
    legacy: Emit | None = None
    gives_integers: bool = False

    def by_class(self) -> dict[type, Emit]:
        pairs = (np.random.Generator, self.modern), (np.random.RandomState, self.legacy)
        return {cls: emit for cls, emit in pairs if emit is not None}


def by_name(names: Sequence[str], args: Sequence[Given], keywords: Mapping[str, Given]) -> dict[str, Given] | None:
    """A call's arguments, or None if it has one too many, one twice, or a keyword that is not among the names."""
    given = dict(zip(names, args, strict=False)) | dict(keywords)
    return given if len(given) == len(args) + len(keywords) and given.keys() <= set(names) else None


def _real(name: str, default: float | None = 0.0) -> Parameter:
    return Parameter(name, default, -0.7)


def _positive(name: str, default: float | None = 1.0) -> Parameter:
    return Parameter(name, default, 2.3, 0, 1e15)


def _integer(name: str, example: int) -> Parameter:
    return Parameter(name, None, example, is_integer=True)


def _numpy(name: str, result: Type = F64) -> Emit:
    """A function of NumPy's C API for random numbers that takes the method's own arguments."""
    return lambda bits, *args: bits.fn.call(f"random_{name}", result, bits, *args)


_unit = _numpy("standard_uniform")


def _uniform(bits: Val, low: Val, high: Val) -> Val:
    width = high - low
    return_if(~((width > 0) & (width < math.inf)), Verdict.REJECTED)
    return bits.fn.call("random_uniform", F64, bits, low, width)


def _between(bits: Val, low: Val, high: Val, *, is_masked: bool = False) -> Val:
    fn, result = bits.fn, bits.fn.stack("i64")
    return_if(low >= high, Verdict.REJECTED)
    one, masked = fn.const(I64, 1), fn.const(I32, is_masked)
    fn.call("random_bounded_uint64_fill", VOID, bits, low, high - 1 - low, one, masked, result)
    return result.load(I64)


def _below(bits: Val, high: Val, *, is_masked: bool = False) -> Val:
    return _between(bits, high.coerce(0), high, is_masked=is_masked)


def _binomial(bits: Val, n: Val, p: Val) -> Val:
    fn, scratch = bits.fn, bits.fn.stack(f"[{_BINOMIAL_BYTES} x i8]", align=8)
    return_if((n < 0) | (n > 2**31) | (p < 0) | (p > 1), Verdict.REJECTED)
    libc.memset(fn, scratch, 0, _BINOMIAL_BYTES)
    return fn.call("random_binomial", I64, bits, p, n, scratch)


# A RandomState keeps the algorithms that NumPy had before Generator. It exports none of them.


def _shared(emit: Emit, **options: bool) -> Emit:
    """What it does with its bit generator as Generator would."""
    return lambda state, *args: emit(Ref(LegacyState, state)["bits"], *args, **options)


def _log(x: Val) -> Val:
    return x.fn.call("log", F64, x)  # the C library's, as in NumPy


def _polar_normal(pointer: Val) -> Val:
    """Marsaglia's polar method makes two numbers of a point in the unit disc. One waits for the next draw."""
    fn, state = pointer.fn, Ref(LegacyState, pointer)
    result = fn.variable(state["spare"])
    state["spare"], state["has_spare"] = 0, state["has_spare"].eq(0).to(I32)
    with fn.when(state["has_spare"].ne(0)), fn.loop() as continue_if:
        x, y = (2 * _unit(state["bits"]) - 1 for _ in range(2))
        square = x * x + y * y
        is_inside = (square > 0) & (square < 1)
        with fn.when(is_inside):
            scale = (-2 * _log(square) / square).intrinsic("sqrt")
            state["spare"] = scale * x
            result.set(scale * y)
        continue_if(~is_inside)
    return result.get()


def _scaled_normal(state: Val, loc: Val, scale: Val) -> Val:
    return loc + scale * _polar_normal(state)


def _inverted_exponential(bits: Val, scale: Val) -> Val:
    return scale * -_log(1 - _unit(bits))


_SCALE = _positive("scale")
_INTEGER_RANGE = _integer("low", -3), _integer("high", 1000)

DISTRIBUTIONS: dict[str, Distribution] = {
    "random": Distribution((), _unit, _shared(_unit)),
    "rand": Distribution((), None, _shared(_unit)),
    "random_sample": Distribution((), None, _shared(_unit)),
    "uniform": Distribution((_real("low"), Parameter("high", 1.0, 2.3)), _uniform, _shared(_uniform)),
    "integers": Distribution(_INTEGER_RANGE, _between, gives_integers=True),
    "randint": Distribution(_INTEGER_RANGE, None, _shared(_between, is_masked=True), gives_integers=True),
    "choice": Distribution((_integer("a", 1000),), _below, _shared(_below, is_masked=True), gives_integers=True),
    "standard_normal": Distribution((), _numpy("standard_normal"), _polar_normal),
    "randn": Distribution((), None, _polar_normal),
    "normal": Distribution((_real("loc"), _SCALE), _numpy("normal"), _scaled_normal),
    "exponential": Distribution((_SCALE,), _numpy("exponential"), _shared(_inverted_exponential)),
    "poisson": Distribution(
        (_positive("lam"),), _numpy("poisson", I64), _shared(_numpy("poisson", I64)), gives_integers=True
    ),
    "binomial": Distribution((_integer("n", 40), Parameter("p", None, 0.3)), _binomial, gives_integers=True),
    "geometric": Distribution((Parameter("p", None, 0.3, 1e-15, 1),), _numpy("geometric", I64), gives_integers=True),
} | {
    name: Distribution(parameters, _numpy(name))
    for names, parameters in {
        "standard_exponential standard_cauchy": (),
        "laplace logistic gumbel": (_real("loc"), _SCALE),
        "lognormal": (_real("mean"), _positive("sigma")),
        "rayleigh": (_SCALE,),
        "gamma": (_positive("shape", None), _SCALE),
        "standard_gamma": (_positive("shape", None),),
        "beta": (_positive("a", None), _positive("b", None)),
        "chisquare standard_t": (_positive("df", None),),
        "pareto weibull": (_positive("a", None),),
    }.items()
    for name in names.split()
}
