"""The ufuncs of `scipy.special` that are ops of ours, or short formulas in those, and so can fuse."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable

import numpy as np

from jitcore.ir import ops
from jitcore.ir.ops.elementwise import Special
from jitcore.ir.terms import Term
from jitcore.ir.types import F64
from jitcore.ir.values import Value, product, static
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import evaluate
from jitcore.trace.core.registry import implements
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Operand, Traced, element_type
from jitcore.trace.numpy.core import arrays
from jitcore.trace.numpy.elementwise import error_modes, ufuncs

Formula = Callable[..., Term]


def _op(name: str) -> Formula:
    return lambda x, *others: x.apply(name, *others)


def _in_float64(formula: Formula) -> Formula:
    """Evaluate in float64 a formula that magnifies the rounding errors of its steps."""
    return lambda *args: formula(*(x.cast(F64) for x in args)).cast(args[0].type)


def _logit(x: Term) -> Term:
    return (x < 0.25).select((x / (1 - x)).log(), ((x * 2 - 1) / (1 - x)).log1p())


def _weighted(x: Term, y: Term, logarithm: Term) -> Term:
    """Zero where x is, unless y is NaN. The slope in x is the logarithm there too."""
    return y.isnan().select(y, x).gate(x * logarithm)


def _entr(x: Term) -> Term:
    return (x < 0).select(-math.inf, x.gate(-x * x.log()))


def _on_positive(x: Term, y: Term, usual: Term, at_zero: Term | float) -> Term:
    """A divergence: `usual` for positive arguments, `at_zero` where x is 0, and infinite outside its domain."""
    elsewhere = (x.equal(0) & (y >= 0)).select(at_zero, x.like(math.inf))
    return ((x > 0) & (y > 0)).select(usual, (x.isnan() | y.isnan()).select(math.nan, elsewhere))


def _rel_entr(x: Term, y: Term) -> Term:
    ratio, limits = x / y, np.finfo(x.type.dtype)
    is_near = (ratio > 0.5) & (ratio < 2)
    is_normal = (ratio > float(limits.tiny)) & (ratio < math.inf)
    far = is_normal.branch(ratio.log, lambda: x.log() - y.log())
    return _on_positive(x, y, x * is_near.select(((x - y) / y).log1p(), far), 0)


def _boxcox(x: Term, power: Term) -> Term:
    logarithm = x.log()
    return (power.absolute() < 1e-19).select(logarithm, (power * logarithm).expm1() / power)


def _huber(delta: Term, r: Term) -> Term:
    size = r.absolute()
    return (delta < 0).select(math.inf, (size <= delta).select(r * 0.5 * r, delta * (size - delta * 0.5)))


def _exprel(x: Term) -> Term:
    return (x.absolute() < 1e-16).select(x * 0.5 + 1, (x > 717).select(math.inf, x.expm1() / x))


_FORMULAS: dict[str, Formula] = {
    **{name: _op(name) for name, kind in ops.UFUNCS.items() if isinstance(kind, Special)},
    **{name: _op(name) for name in ("erf", "erfc", "expit", "expm1", "log1p", "cbrt", "exp2")},
    "psi": _op("digamma"),
    "log_expit": lambda x: -(-x).logaddexp(0),
    "ndtr": _in_float64(lambda x: (x * -math.sqrt(0.5)).erfc() * 0.5),
    "logit": _logit,
    "xlogy": lambda x, y: _weighted(x, y, y.log()),
    "xlog1py": lambda x, y: _weighted(x, y, y.log1p()),
    "entr": _entr,
    "rel_entr": _rel_entr,
    "kl_div": _in_float64(lambda x, y: _on_positive(x, y, x * (x / y).log() - x + y, y)),
    "boxcox": _in_float64(_boxcox),
    "huber": _huber,
    "exprel": _in_float64(_exprel),
}


_FEW = 256  # numbers
_TINY = 1e-15  # the square of a smaller number may underflow
# Arguments for which SciPy has nothing to report, in either precision, unless they are tiny:
_QUIET = {
    **dict.fromkeys(("gammaln", "digamma", "psi", "log1p"), (_TINY, 1e15)),
    **dict.fromkeys(("logit", "ndtri", "erfinv"), (_TINY, 1 - 1e-7)),
    **dict.fromkeys(("erf", "erfc", "ndtr", "log_ndtr"), (-8.0, 8.0)),
    **dict.fromkeys(("expit", "log_expit", "expm1", "i0", "j0", "j1"), (-40.0, 40.0)),
    "gamma": (_TINY, 30.0),
}


def handler_of(ufunc: np.ufunc) -> Callable[..., Traced] | None:
    is_known = ufunc.__name__ in _FORMULAS and getattr(sys.modules.get("scipy.special"), ufunc.__name__, None) is ufunc
    return functools.partial(_call, ufunc) if is_known else None


def _call(ufunc: np.ufunc, *args: Traced, out: Traced = None) -> Traced:
    if out is None and len(args) == ufunc.nin + 1:
        args, out = args[:-1], args[-1]
    if len(args) != ufunc.nin:
        raise Unsupported("a call with these arguments")
    operands, name = [arrays.operand(x) for x in args], ufunc.__name__
    keys = map(arrays.promotion_key if args[1:] else arrays.natural_dtype, operands)
    *inputs, dtype = evaluate(ufunc.resolve_dtypes, (*keys, None))
    if dtype not in (np.float32, np.float64) or set(inputs) != {dtype}:
        raise Unsupported(f"{name} on {dtype}")
    types = [element_type(dtype)] * ufunc.nin

    def element(*values: Value) -> Value:
        x, *others = (Term(builder(), value) for value in values)
        return _as_installed(ufunc, x, _FORMULAS[name](x, *others)).value

    if out is None and name in _QUIET and _is_brief(operands[0]):
        error_modes.repeat_unless(_is_quiet(name, operands[0]), ufunc, args)
    elif error_modes.scipy_reports():
        raise Unsupported("a function that may have to report an error")
    if out is None:
        return arrays.elementwise(element, dtype, operands, types)
    if not isinstance(out, Array) or out.dtype != dtype or out.readonly:
        raise Unsupported("this `out`")
    ufuncs.write_result(out, element, operands, types)
    return out


def _is_brief(x: Operand) -> bool:
    """Whether looking at these numbers takes less time than asking SciPy for its error modes once for each call."""
    trace, count = current(), static(product(arrays.extents_of(x)))
    runs_once = trace.b.region is trace.body and not trace.differentiating
    has_python = not (trace.inputs.sizes.on_device or trace.inputs.sizes.only_program)
    return runs_once and has_python and count is not None and count <= _FEW


def _is_quiet(name: str, x: Operand) -> Value:
    b, (least, most), shape = builder(), _QUIET[name], arrays.extents_of(x)
    read = arrays.reader(x, shape, F64)

    def is_inside(*at: Value) -> list[Value]:
        item = Term(b, read(*at))
        return [((item >= least) & (item <= most) & (item.equal(0) | (item.absolute() >= _TINY))).value]

    return b.nest(shape, is_inside, ["logical_and"])[0]


def _as_installed(ufunc: np.ufunc, x: Term, result: Term) -> Term:
    """What SciPy gives at minus infinity, and at the poles of gamma, has changed between its releases."""
    if ufunc.__name__ == "gamma" and not np.isnan(ufunc(-1.0)):
        result = ((x <= 0) & x.floor().equal(x)).select(math.inf, result)
    if ufunc.__name__ in ("gamma", "gammaln"):
        result = x.equal(-math.inf).select(float(ufunc(-math.inf)), result)
    return result


@implements(np.i0)
def _i0(x: Traced) -> Traced:
    array = arrays.asarray(x)
    if not array.ndim or array.dtype.kind == "c" or array.dtype == np.float16:
        raise Unsupported("this form of i0")
    type = array.type.element if array.dtype.kind == "f" else F64
    return arrays.elementwise(lambda value: builder().apply("i0", value), type.dtype, [array], [type])
