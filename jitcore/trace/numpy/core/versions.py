"""What has changed between the releases of NumPy 2. The installed one is asked, so no version numbers are needed."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Literal

import numpy as np


def _works(probe: Callable[[], object], *, unless: type[Exception]) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            probe()
    except unless:
        return False
    return True


def _integers_are_durations() -> bool:
    with warnings.catch_warnings(record=True, action="always") as warned:
        np.zeros(1, "M8[D]") + 1
    return not warned


@functools.cache
def python_level() -> Literal["narrow", "weak", "other"]:
    """What a Python float is, as the level of a quantile of float32: a float32 itself, or only in the last step."""
    x, level = np.arange(-1000, 9, dtype=np.float32), 1000.3 / 1008
    weak = np.quantile(x, level)
    if weak.dtype != np.float32 or np.quantile(x, [level]).dtype != np.float64:
        return "other"
    return "weak" if weak == np.float32(0.3) else "narrow" if weak == np.quantile(x, np.float32(level)) else "other"


@functools.cache
def all_nan_keeps_dtype() -> bool:
    """Whether a quantile of nothing but NaN has the array's dtype, even where one of numbers has not."""
    with warnings.catch_warnings(action="ignore"):
        return bool(np.nanquantile(np.full(1, np.nan, np.float32), [0.5]).dtype == np.float32)


LEAST_REUSED_BYTES = 256 * 1024


@functools.cache
def reuses_temporaries() -> bool:
    """It needs a backtrace for that, which some systems cannot give."""
    rows = np.zeros((2, LEAST_REUSED_BYTES // 16))
    return bool((np.asfortranarray(rows) + rows).flags.f_contiguous)


_INTEGERS, _MASK, _LONGEST = np.arange(1), np.ones(1, bool), np.array([2**63 - 1], "m8[s]")

# Each of these holds in 2.1, and no longer in 2.5.
WHERE_WRAPS_INTS = _works(lambda: np.where(True, np.int8(0), 300), unless=OverflowError)
COUNT_IS_PYTHON_INT = not hasattr(np.count_nonzero(_INTEGERS), "dtype")
ROUND_KEEPS_INTEGER_ARRAY = _INTEGERS.round() is _INTEGERS
POWER_TAKES_FLOATS_FOR_INTS = (_MASK**2.0).dtype == (_MASK**2).dtype
ONE_ELEMENT_IS_A_SCALAR = _works(lambda: float(np.ones(1)), unless=TypeError)  # also in `a[0] = x`, with a warning
UNIQUE_AXIS_KEEPS_NANS = len(np.unique([np.nan, np.nan], axis=0)) == 2  # even in a vector
DATES_WRAP = _works(lambda: (_LONGEST + _LONGEST, _LONGEST * 2, _LONGEST.astype("m8[ms]")), unless=OverflowError)
INTEGERS_ARE_DURATIONS = _integers_are_durations()  # in `dates + 1`, with no warning

# These hold up to 2.5.
METHODS_WIDEN_NUMBERS = np.add.outer(np.ones(1, np.float32), 1.0).dtype == np.float64  # Python's, in `outer` and `at`
BINS_MAY_BE_NAN = _works(lambda: np.digitize(0, [0, np.nan]), unless=ValueError)
ONLY_USED_COUNTS_ARE_CHECKED = _works(lambda: np.repeat([], -1), unless=ValueError)

TEXT_COMPARISON: type[bool | np.bool_] = type(np.float64(0) == "")  # Python's bool in 2.1
SCALAR_CASTS_KEEP_NAT = bool(np.isnat(np.timedelta64(np.timedelta64("NaT", "s"), "ms")))  # not yet in 2.1
