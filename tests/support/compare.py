"""Compares a compiled function with the plain one, in everything that a caller can see.

That is the types, dtypes, shapes, values and memory order of results, which arrays share memory,
what was written to the arguments (also before an error), printed text, and the type of exception.
"""

import contextlib
import copy
import enum
import functools
import io
import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import jitcore
from tests.support.cloning import clone, walk


class Tolerance(enum.Enum):
    """The relative error allowed in floating-point numbers, by bytes per real number."""

    EXACT = ((2, 0.0), (4, 0.0), (8, 0.0))  # the same bits, except that all NaNs are alike
    TIGHT = ((2, 5e-3), (4, 1e-5), (8, 1e-12))  # of each element
    LOOSE = ((2, 2e-2), (4, 2e-4), (8, 1e-9))  # of the largest magnitude in the array

    def of(self, dtype: np.dtype) -> float:
        return dict(self.value)[min(np.finfo(dtype).bits // 8, 8)]


class Mismatch(AssertionError):
    """A difference from NumPy. `kind` names the aspect that differs, without the particulars."""

    def __init__(self, kind: str, where: str, got: object, want: object) -> None:
        super().__init__(f"{where}: {kind} is {got!s:.600}, NumPy gives {want!s:.600}")
        self.kind = kind

    def __reduce__(self):
        """From another process, only the message is of use."""
        return AssertionError, self.args


@dataclass(frozen=True)
class Observation:
    """A snapshot of one call. Paths look like `result[0]` and `args[1].weights`."""

    error: Exception | None
    printed: str
    values: dict[str, object]
    orders: dict[str, tuple[int, ...]]
    writeable: dict[str, bool]
    sharing: list[str]


def assert_matches(fn, *builders_or_args, exact=False, loose=False, check_order=True, **jit_options):
    """Compile `fn` with `strict=True`, assert that it behaves as plain `fn` does, and return it compiled.

    Pass the arguments of one call, which are cloned and so never written to, or one builder per call:

        assert_matches(fn, x, 2.0)
        assert_matches(fn, lambda: (np.ones(3), 2.0), lambda: (np.ones(40), 0.5))

    Floats are compared element by element to a few ULP, bit for bit if `exact`, or relative to the
    array's largest magnitude if `loose`. Clear `check_order` where operands' memory orders conflict.
    """
    compiled = jitcore.jit(fn, **{"strict": True, **jit_options})
    tolerance = Tolerance.EXACT if exact else Tolerance.LOOSE if loose else Tolerance.TIGHT
    are_builders = builders_or_args and all(map(callable, builders_or_args))
    for build in builders_or_args if are_builders else [functools.partial(clone, builders_or_args)]:
        assert_same_call(compiled, fn, build, tolerance, check_order=check_order)
    return compiled


def assert_same_call(candidate, reference, build, tolerance=Tolerance.TIGHT, *, check_order=True) -> None:
    """Call both functions, each on arguments fresh from `build()`, and assert that they behave alike."""
    want = observe(reference, build())
    got = observe(candidate, build())
    assert_same_observation(got, want, lambda path: tolerance, check_order=check_order)


def observe(fn: Callable, args: tuple) -> Observation:
    """Call `fn(*args)` and record what the caller can see afterwards."""
    result, error = None, None
    with contextlib.redirect_stdout(io.StringIO()) as printed, np.errstate(all="ignore"):
        try:
            result = fn(*args)
        except Exception as raised:
            error = raised
    leaves = dict(itertools.chain(walk(result, "result"), walk(args, "args")))
    arrays = {path: leaf for path, leaf in leaves.items() if isinstance(leaf, np.ndarray)}
    return Observation(
        error=error,
        printed=printed.getvalue(),
        values={path: _snapshot(leaf) for path, leaf in leaves.items()},
        orders={path: memory_order(array) for path, array in arrays.items()},
        writeable={path: array.flags.writeable for path, array in arrays.items()},
        sharing=_sharing(arrays),
    )


def assert_same_observation(
    got: Observation, want: Observation, tolerance_at: Callable[[str], Tolerance], *, check_order: bool = True
) -> None:
    """Raise Mismatch at the first difference. `tolerance_at` gives the tolerance for each path."""
    if not isinstance(got.error, type(want.error)):
        raise Mismatch("exception", "the call", repr(got.error), repr(want.error)) from got.error
    _assert_equal("printed text", "the call", got.printed, want.printed)
    # A container comes before its items, so a missing path has been reported before it is looked up.
    for path, value in want.values.items():
        assert_same_value(got.values[path], value, tolerance_at(path), path)
    _assert_equal("shared memory", "the call", got.sharing, want.sharing)
    for path in want.orders:
        _assert_equal("writeability", path, got.writeable[path], want.writeable[path])
        if check_order:
            _assert_equal("memory order", path, got.orders[path], want.orders[path])


def assert_same_value(got, want, tolerance=Tolerance.TIGHT, path="value") -> None:
    """Assert that two arrays or scalars have the same type, dtype, shape and values."""
    _assert_equal("type", path, type(got), type(want))
    if not isinstance(want, np.ndarray | np.generic | float | complex):
        _assert_equal("value", path, got, want)
        return
    if np.ma.isMaskedArray(want):
        assert_same_value(np.ma.getmaskarray(got), np.ma.getmaskarray(want), path=f"{path}.mask")
        got, want = got.filled(0), want.filled(0)
    got, want = np.asarray(got), np.asarray(want)
    _assert_equal("dtype", path, got.dtype, want.dtype)
    _assert_equal("shape", path, got.shape, want.shape)
    for name in want.dtype.names or ():
        assert_same_value(got[name], want[name], tolerance, f"{path}[{name!r}]")
    if want.dtype.names:
        return
    same = np.asarray(_close(got, want, tolerance) if want.dtype.kind in "fc" else got == want)
    if want.dtype.kind in "mM":
        same |= np.isnat(got) & np.isnat(want)
    if not same.all():
        index = tuple(np.argwhere(~same)[0].tolist())
        where = f"{path} at {index} ({np.count_nonzero(~same)} of {same.size} differ)"
        raise Mismatch("value", where, repr(got[index]), repr(want[index]))


def memory_order(array: np.ndarray) -> tuple[int, ...]:
    """The axes from slowest to fastest, leaving out those whose stride says nothing."""
    axes = [axis for axis in range(array.ndim) if array.size and array.shape[axis] > 1 and array.strides[axis]]
    return tuple(sorted(axes, key=lambda axis: -abs(array.strides[axis])))


def _assert_equal(kind: str, where: str, got: object, want: object) -> None:
    if got != want:
        raise Mismatch(kind, where, repr(got), repr(want))


def _close(got: np.ndarray, want: np.ndarray, tolerance: Tolerance) -> np.ndarray:
    if tolerance is Tolerance.EXACT:
        return _same_bits(got.real, want.real) & _same_bits(got.imag, want.imag)
    relative = tolerance.of(want.dtype)
    absolute = 8 * float(np.finfo(want.dtype).smallest_subnormal)
    wide = np.promote_types(want.dtype, np.float64)
    got, want = got.astype(wide), want.astype(wide)
    with np.errstate(all="ignore"):
        if tolerance is Tolerance.LOOSE:
            absolute += relative * np.abs(want[np.isfinite(want)]).max(initial=0)
        return np.isclose(got, want, rtol=relative, atol=absolute, equal_nan=True)


def _same_bits(got: np.ndarray, want: np.ndarray) -> np.ndarray:
    return ((got == want) & (np.signbit(got) == np.signbit(want))) | (np.isnan(got) & np.isnan(want))


def _snapshot(leaf: object) -> object:
    if isinstance(leaf, np.random.Generator):
        return str(leaf.bit_generator.state)
    if isinstance(leaf, np.random.RandomState):
        return str(leaf.get_state(legacy=False))
    return copy.copy(leaf) if isinstance(leaf, np.ndarray) else leaf


def _sharing(arrays: dict[str, np.ndarray]) -> list[str]:
    """Which arrays overlap, and which results are the very array that was passed in."""
    facts = []
    for (path, array), (other_path, other) in itertools.combinations(arrays.items(), 2):
        if array is other and other_path.startswith("args"):
            facts.append(f"{path} is {other_path}")
        elif np.shares_memory(array, other):
            facts.append(f"{path} overlaps {other_path}")
    return facts
