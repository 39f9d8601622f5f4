"""The methods of generators that can be drawn natively, and the code that draws each."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from jitcore.runtime.native.variant_records import Verdict
from jitcore.runtime.random import legacy, mersenne_twister
from jitcore.toolchain.builder import Val
from jitcore.toolchain.routines import return_if, store_word
from jitcore.toolchain.types import F64, I32, I64, VOID, Type

Given = TypeVar("Given")


class Parameter(NamedTuple):
    """Its usual values lie strictly between `low` and `high`, and `example` is one of them."""

    name: str
    default: float | None
    example: float
    low: float = -math.inf
    high: float = math.inf
    is_integer: bool = False


BY_EXTENTS = {"rand": "random_sample", "randn": "standard_normal"}  # they give these a shape, as separate arguments
LONG = np.iinfo("long")  # a RandomState's integers are C's, and so have 32 bits on Windows

# From a generator's state and the arguments to one number. It may reject them, before it has drawn anything.
Emit = Callable[..., Val]


class Fill(NamedTuple):
    """The same for many numbers at once. `emit` takes the state, their count and their address, then the arguments."""

    emit: Callable[..., None]


def as_fill(code: Emit | Fill) -> Fill:
    def one_by_one(state: Val, count: Val, out: Val, *args: Val) -> None:
        assert not isinstance(code, Fill)
        with state.fn.count(0, count) as k:
            store_word(out, k, code(state, *args))

    return code if isinstance(code, Fill) else Fill(one_by_one)


class Distribution(NamedTuple):
    """One method, as Generator has it, as RandomState has it, and as Python's `random.Random` has it."""

    parameters: tuple[Parameter, ...]
    modern: Emit | Fill | None = None
    legacy: Emit | Fill | None = None
    python: Emit | None = None
    gives_integers: bool = False
    longest: int = 2048  # array to draw natively. Beside a longer one, a call to Python costs little.

    def by_class(self) -> dict[type, Fill]:
        pairs = (np.random.Generator, self.modern), (np.random.RandomState, self.legacy), (random.Random, self.python)
        return {cls: as_fill(emit) for cls, emit in pairs if emit is not None}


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


@Fill
def _fractions(bits: Val, count: Val, out: Val) -> None:
    bits.fn.call("random_standard_uniform_fill", VOID, bits, count, out)


def _uniform(bits: Val, low: Val, high: Val) -> Val:
    width = high - low
    return_if(~((width > 0) & (width < math.inf)), Verdict.REJECTED)
    return bits.fn.call("random_uniform", F64, bits, low, width)


def _between(*, is_masked: bool) -> Fill:
    """Only a RandomState's integers are masked."""

    def fill(bits: Val, count: Val, out: Val, *bounds: Val) -> None:
        low, high = bounds if bounds[1:] else (count.coerce(0), *bounds)
        return_if(low >= high, Verdict.REJECTED)
        if is_masked:
            return_if((low < LONG.min) | (high - 1 > LONG.max), Verdict.REJECTED)
        masked = bits.fn.const(I32, is_masked)
        bits.fn.call("random_bounded_uint64_fill", VOID, bits, low, high - 1 - low, count, masked, out)

    return Fill(fill)


def _binomial(bits: Val, n: Val, p: Val) -> Val:
    return bits.fn.call("random_binomial", I64, bits, p, n, legacy.binomial_scratch(bits.fn))


# Checks that the parameters go together


def _trials(emit: Emit) -> Emit:
    def binomial(state: Val, n: Val, p: Val) -> Val:
        return_if((n < 0) | (n >= 2**31) | (p < 0) | (p > 1), Verdict.REJECTED)
        return emit(state, n, p)

    return binomial


def _ordered(emit: Emit) -> Emit:
    def triangular(state: Val, left: Val, mode: Val, right: Val) -> Val:
        return_if((left > mode) | (mode > right) | left.eq(right), Verdict.REJECTED)
        return emit(state, left, mode, right)

    return triangular


def _from_urn(emit: Emit) -> Emit:
    def hypergeometric(state: Val, good: Val, bad: Val, sample: Val) -> Val:
        is_usual = (good >= 0) & (bad >= 0) & (good < 10**9) & (bad < 10**9) & (sample > 0) & (sample <= good + bad)
        return_if(~is_usual, Verdict.REJECTED)
        return emit(state, good, bad, sample)

    return hypergeometric


def _shared(code: Emit | Fill) -> Fill:
    """What a RandomState does with its bit generator as Generator would."""
    return Fill(lambda state, *args: as_fill(code).emit(legacy.bit_generator(state), *args))


def _counts(emit: Emit | Fill) -> Emit | Fill | None:
    """Of a RandomState. With a narrow `long` their limits are others, and so are some of their numbers."""
    return emit if LONG.bits == 64 else None


def _in_both(name: str, *parameters: Parameter, result: Type = F64) -> Distribution:
    """Generator has a function of this name. So has `legacy`, unless the algorithm never changed."""
    modern = _numpy(name, result)
    old = getattr(legacy, name, _shared(modern))
    return Distribution(parameters, modern, _counts(old) if result is I64 else old, gives_integers=result is I64)


_LOC, _SCALE, _SHAPE = _real("loc"), _positive("scale"), _positive("shape", None)
_A, _DF, _DFNUM, _DFDEN, _NONC = (_positive(name, None) for name in ("a", "df", "dfnum", "dfden", "nonc"))
_INTEGER_RANGE = _integer("low", -3), _integer("high", 1000)
_LEMIRE, _MASKED = _between(is_masked=False), _shared(_between(is_masked=True))
_P = Parameter("p", None, 0.3, 1e-15, 1)

DISTRIBUTIONS: dict[str, Distribution] = {
    "random": Distribution((), _fractions, _shared(_fractions), mersenne_twister.fraction),
    "rand": Distribution((), None, _shared(_fractions)),
    "random_sample": Distribution((), None, _shared(_fractions)),
    "randn": Distribution((), None, legacy.standard_normal),
    "uniform": Distribution((_real("low"), Parameter("high", 1.0, 2.3)), _uniform, _shared(_uniform)),
    "integers": Distribution(_INTEGER_RANGE, _LEMIRE, gives_integers=True),
    "randint": Distribution(_INTEGER_RANGE, None, _MASKED, gives_integers=True),
    "choice": Distribution((_integer("a", 1000),), _LEMIRE, _MASKED, gives_integers=True),
    "getrandbits": Distribution((_integer("k", 2),), python=mersenne_twister.bits, gives_integers=True),
    "_randbelow": Distribution((_integer("n", 10**9),), python=mersenne_twister.below, gives_integers=True),
    "binomial": Distribution(
        (_integer("n", 40), Parameter("p", None, 0.3)),
        _trials(_binomial),
        _counts(_trials(legacy.binomial)),
        gives_integers=True,
        longest=16,  # NumPy prepares only once for a whole array
    ),
    "triangular": Distribution(
        (_real("left", None), Parameter("mode", None, 0.3), Parameter("right", None, 2.3)),
        _ordered(_numpy("triangular")),
        _ordered(lambda state, *args: _numpy("triangular")(legacy.bit_generator(state), *args)),
    ),
    "hypergeometric": Distribution(
        (_integer("ngood", 40), _integer("nbad", 30), _integer("nsample", 12)),
        _from_urn(_numpy("hypergeometric", I64)),
        _counts(_from_urn(legacy.hypergeometric)),
        gives_integers=True,
    ),
}
DISTRIBUTIONS |= {
    name: _in_both(name, *parameters)
    for names, parameters in {
        "standard_normal standard_exponential standard_cauchy": (),
        "normal laplace logistic gumbel": (_LOC, _SCALE),
        "exponential rayleigh": (_SCALE,),
        "lognormal": (_real("mean"), _positive("sigma")),
        "gamma": (_SHAPE, _SCALE),
        "standard_gamma": (_SHAPE,),
        "beta": (_A, _positive("b", None)),
        "chisquare standard_t": (_DF,),
        "pareto weibull power": (_A,),
        "f": (_DFNUM, _DFDEN),
        "noncentral_chisquare": (_DF, _NONC),
        "noncentral_f": (_DFNUM, _DFDEN, _NONC),
        "vonmises": (_real("mu", None), _positive("kappa", None)),
        "wald": (_positive("mean", None), _positive("scale", None)),
    }.items()
    for name in names.split()
}
DISTRIBUTIONS |= {
    name: _in_both(name, *parameters, result=I64)
    for name, parameters in {
        "poisson": (_positive("lam"),),
        "geometric": (_P,),
        "logseries": (_P,),
        "zipf": (_A._replace(low=1, high=1000),),
        "negative_binomial": (Parameter("n", None, 2.3, 0, 1e9), _P._replace(low=1e-6)),
    }.items()
}
