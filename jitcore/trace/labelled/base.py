"""What the labelled arrays share: how they are recognised, what NumPy does with them, and the trial on samples."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from jitcore.ir.types import DType
from jitcore.ir.values import FALSE, Value, product
from jitcore.runtime.calling import guards
from jitcore.trace.boundary import python_calls
from jitcore.trace.core import abstract, lookup
from jitcore.trace.core.callables import Intrinsic
from jitcore.trace.core.context import builder, current
from jitcore.trace.core.errors import require_machine_number
from jitcore.trace.core.refusals import refuse
from jitcore.trace.core.signals import Unsupported
from jitcore.trace.core.values import Array, Keywords, Opaque, Scalar, Traced, is_among, is_static, number
from jitcore.trace.core.wrappers import DECLINED, Wrapper, overrides, wrappers_in
from jitcore.trace.dtypes.dates import Dates
from jitcore.trace.numpy.elementwise import error_modes

Values = Array | Dates

SAMPLE_EXTENT = 2

# These functions start by making an array of each argument. The first group may give a view of it.
_VIEWING = (np.asarray, np.asanyarray, np.array, np.ascontiguousarray, np.atleast_1d, np.atleast_2d, np.diff)
_READING = (
    np.where, np.select, np.zeros_like, np.ones_like, np.empty_like, np.full_like, np.shape, np.ndim, np.size,
    np.concatenate, np.stack, np.vstack, np.hstack, np.column_stack, np.dot, np.outer, np.convolve, np.interp,
    np.polyval, np.sort, np.unique, np.median, np.percentile, np.quantile, np.average, np.cov, np.corrcoef,
    np.count_nonzero, np.histogram, np.bincount, np.digitize, np.gradient, np.linalg.norm,
)  # fmt: skip


class Labelled(Wrapper):
    """An array of the library's. `origin` is the real object, unless the function has made it."""

    values: Values
    origin: Opaque | None

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def extents(self) -> Sequence[Value]:
        return self.values.extents

    @property
    def own_array(self) -> Array | None:
        return self.values if self.origin is None and isinstance(self.values, Array) else None

    def exposed(self) -> Values:
        """`np.asarray(self)`."""
        raise NotImplementedError

    def call_numpy(self, function: Any, args: Sequence[Traced], keywords: Keywords) -> Traced:
        """A function that NumPy hands over to the library, with this among its arguments."""
        raise NotImplementedError

    def method(self, name: str) -> Callable[..., Traced] | None:
        raise NotImplementedError

    def as_array(self) -> Traced:
        return self.values

    def length(self) -> Traced:
        return number(self.extents[0], int)

    def attribute(self, name: str) -> Traced:
        match name:
            case "__class__":
                return self.cls
            case "dtype":
                return self.dtype
            case "ndim":
                return len(self.extents)
            case "shape":
                return tuple(number(n, int) for n in self.extents)
            case "size":
                return number(product(self.extents), int)
            case "values":
                return self.exposed()
        member = lookup.member(self.cls, name)
        if not callable(member.raw) or isinstance(member.raw, type):
            return super().attribute(name)
        member.pin()
        is_own = str(getattr(member.raw, "__module__", "")).partition(".")[0] == self.cls.__module__.partition(".")[0]

        def unmodelled(*args: Traced, **keywords: Traced) -> Traced:
            raise Unsupported(f"the method {self.cls.__name__}.{name}")

        return Intrinsic(name, (is_own and self.method(name)) or unmodelled, plain=True)


@overrides
def _call_numpy(function: Any, args: Sequence[Traced], keywords: Keywords) -> Traced:
    found = [x for x in wrappers_in([*args, *keywords.values()]) if isinstance(x, Labelled)]
    if not found or isinstance(function, type):
        return DECLINED
    if function is np.isscalar:
        return False
    is_viewing = is_among(function, _VIEWING)
    if not (is_viewing or is_among(function, _READING)) or "out" in keywords or "like" in keywords:
        return found[0].call_numpy(function, args, keywords)

    def unlabelled(x: Traced) -> Traced:
        if isinstance(x, list | tuple):
            return type(x)(map(unlabelled, x)) if type(x) in (list, tuple) else x
        return (x.exposed() if is_viewing else x.values) if isinstance(x, Labelled) else x

    arguments = [*map(unlabelled, args)]
    if any(isinstance(x, Labelled) for x in wrappers_in(arguments)) or keywords.get("overwrite_input", False):
        raise refuse("passing NumPy", found[0])
    return abstract.call(function, arguments, {name: unlabelled(x) for name, x in keywords.items()})


def handle(value: Any, path: guards.Path) -> Opaque:
    """The object, for the library's own code. That runs none of the user's, so it has no example to search for any."""
    return Opaque(current().inputs.handle(value, path).value, type(value))


def example_of(x: Opaque | None) -> tuple[Any, guards.Path] | None:
    """The object in this call and where it was found, if it is one of the caller's on every path."""
    inputs = current().inputs
    path = None if x is None else inputs.path_of(x)
    return None if x is None or path is None else (inputs.examples[x.value.variables()[0]], path)


def passes(test: Callable[[Any], bool], value: Any, path: guards.Path, quicker: Iterable[guards.Guard] = ()) -> bool:
    """`test(value)`, guarded. `quicker` are guards that call no Python, and hold only if the test does."""
    outcome = bool(test(value))
    for guard in (outcome and list(quicker)) or [guards.Is(guards.Converted(path, test), outcome)]:
        current().inputs.guard(guard)
    return outcome


def expect(condition: Value, what: str) -> None:
    """Unless the condition holds, the library does something that is not modelled."""
    if builder().decide(condition) == FALSE:
        raise Unsupported(what)
    require_machine_number(condition, f"it needs Python for {what}")


def expect_agreement(test: Callable[[Any, Any], bool], a: Opaque, b: Opaque, what: str) -> None:
    """Labels that differ are aligned, which is left to the library."""
    if a.value is b.value:
        return
    first, second = example_of(a), example_of(b)
    if first and second and first[0] is second[0]:
        current().inputs.same_object(True, first[1], second[1])
        return
    if first and second and not test(first[0], second[0]):
        current().inputs.same_object(False, first[1], second[1])
        raise Unsupported(what, "align them first")

    def compare() -> Scalar:
        return python_calls.call_number(bool, test, a, b)

    expect((current().at_entry((test, a.value, b.value), compare) if first and second else compare()).value, what)


def sample_of(x: Traced, make: Callable[[Labelled], object]) -> object:
    """A small real value of the same type. Masks select some elements, and not all."""
    if isinstance(x, Labelled):
        return make(x)
    if isinstance(x, Dates):
        return np.asarray(sample_of(x.ticks, make)).view(x.dtype)[()]
    if isinstance(x, Array):
        ones = np.ones([SAMPLE_EXTENT] * x.ndim, x.dtype)
        ones.flat[1:] = x.dtype.kind != "b"
        return ones
    if isinstance(x, Scalar):
        return x.cls(1)
    if not is_static(x):
        raise refuse("passing the library", x)
    return x


def trial(function: Callable[..., Any], args: Sequence[Traced], keywords: Keywords, make: Callable[..., object]) -> Any:
    """What the library gives for samples. What it refuses is left to it, so that it raises its own error."""
    if error_modes.are_trapped():
        raise Unsupported("pandas or xarray under an `np.errstate` that raises")
    samples = [sample_of(x, make) for x in args], {name: sample_of(x, make) for name, x in keywords.items()}
    try:
        with np.errstate(all="ignore"):
            return function(*samples[0], **samples[1])
    except Exception as error:
        raise Unsupported(f"an operation that raises {type(error).__name__} on these types") from None
