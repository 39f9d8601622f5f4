"""Small NumPy programs whose behaviour a compiled function must reproduce.

Plain NumPy is the reference. For each call of a case, build the arguments and run the
plain function, then build them again and run the compiled one. Build immediately before
each run: some builders also set a global, a default or the random seed.

Compare the result's type, dtype, shape and values, the arguments after the call (also
when it raises), which results share memory with which arguments, and the exception type.
Several cases make NumPy emit a RuntimeWarning; do not turn warnings into errors.

MAY_FALL_BACK names the cases that may be run as plain Python. Their results must match too.
"""

import math

import numpy as np

CASES = []


def case(*calls):
    """Each call builds one fresh tuple of arguments. The calls run in order on one compiled function."""

    def register(fn):
        CASES.append((fn, calls))
        return fn

    return register


NAN = math.nan
INF = math.inf


def _grid(*shape, dtype=np.float64):
    return np.arange(1, math.prod(shape) + 1).astype(dtype).reshape(shape)


def _twice(a):
    return a, a


def _shifted(a):
    """Two views of one buffer, the first starting one element after the second."""
    return a[1:], a[:-1]


def _read_only(a):
    a.flags.writeable = False
    return a


def _unaligned(values):
    a = np.zeros(8 * len(values) + 1, np.uint8)[1:].view(np.float64)
    a[:] = values
    return a


# Overlap, aliasing and views


@case(lambda: (np.arange(8.0),), lambda: (np.arange(100.0),))
def overlapping_shift(a):
    """The right side is read as it was before the statement, so this is not a running sum."""
    a[1:] += a[:-1]
    return a


@case(lambda: (_grid(5, 3), 1, np.zeros(3)))
def overlapping_row_insert(table, at, row):
    """Copying rows down over themselves moves each row once."""
    table[at + 1 :, :] = table[at:-1, :]
    table[at, :] = row


@case(lambda: (_grid(4, 4),))
def subtract_own_transpose(m):
    """The transpose is read before any element is written; the result is antisymmetric."""
    m -= m.T
    return m


@case(lambda: (_grid(3, 4),))
def divide_by_own_first_row(m):
    """Every row is divided by the old first row, not by the ones that replace it."""
    m /= m[0]
    return m


@case(
    lambda: (_grid(6), _grid(6)),
    lambda: _twice(_grid(6)),
    lambda: _shifted(_grid(7)),
    lambda: (_grid(6), _grid(6)),
)
def same_array_twice(a, b):
    """A write through one argument shows in the other on exactly the calls where they overlap."""
    a += 10.0
    return a * b


@case(lambda: (np.zeros(40), np.ones(40)), lambda: _shifted(np.ones(41)))
def loop_over_overlapping_arguments(dst, src):
    """A scalar loop sees its own earlier writes, unlike a slice assignment."""
    for i in range(src.shape[0]):
        dst[i] = src[i] + 1.0


@case(lambda: (_grid(5),))
def temporary_outlives_its_input(a):
    """A temporary keeps the values its input had when it was computed."""
    doubled = a * 2.0
    a[:] = -1.0
    return doubled + a


@case(lambda: (_grid(3, 2),))
def tuple_swap_of_row_views(m):
    """Rows are views, so this swap leaves the old last row in both places."""
    m[0], m[2] = m[2], m[0]
    return m


@case(lambda: (_grid(3, 4),))
def returned_views(m):
    """Basic indexing and transposing return views; arithmetic and copy() do not."""
    return m[1], m[:, ::2], m.T, m + 0.0, m.copy()


@case(lambda: (_grid(6),))
def asarray_keeps_alias(a):
    """asarray of a slice is still a view of the argument."""
    tail = np.asarray(a[3:])
    tail[1] = -7.0
    return a.sum()


@case(lambda: (_grid(2, 3),), lambda: (np.asfortranarray(_grid(2, 3)),))
def ravel_is_view_or_copy(m):
    """ravel gives a view of a C-ordered array and a C-ordered copy of an F-ordered one."""
    flat = m.ravel()
    flat[1] = 0.0
    return flat


@case(lambda: (_grid(4, 3), 4), lambda: (_grid(4, 3), 1))
def accumulator_starts_as_view(m, rows):
    """Rebinding leaves the argument alone; with no iterations the view itself is returned."""
    total = m[0]
    for r in range(1, rows):
        total = total * 0.5 + m[r]
    return total


@case(lambda: (_grid(3, 3), np.eye(3)[::-1].copy()))
def dot_into_own_input(m, perm):
    """A product written over one of its factors is computed from the old values."""
    np.dot(perm, m, m)
    return m


# Strides, layout, shapes and unusual buffers


@case(lambda: (_grid(4, 6),), lambda: (_grid(4, 6)[::-1, ::-2],), lambda: (_grid(4, 6).T,))
def negative_and_swapped_strides(m):
    """Results follow logical order whatever the strides are."""
    return m[1:] - 3.0 * m[:-1], np.cumsum(m)


@case(lambda: (_grid(3, 4),), lambda: (np.broadcast_to(_grid(4), (3, 4)),))
def zero_stride_input(m):
    """A broadcast view reads like a full array, and a result made from it is writable."""
    r = m * 2.0
    r[0, 0] = 0.0
    return r, m.sum(axis=0)


@case(lambda: (lambda m: (m[1::2, 2::3], m))(_grid(4, 6)))
def write_through_strided_argument(part, whole):
    """Only the elements that the view covers change in the parent array."""
    part *= -1.0
    return whole.sum()


@case(lambda: (_grid(2, 6),))
def reshape_of_transpose(m):
    """reshape walks the transposed array in C order and copies to do so."""
    return m.T.reshape(3, 4) + 1.0


@case(lambda: (np.array(2.5),))
def zero_dimensional(x):
    """A 0-d array is updated in place, but arithmetic on it gives a NumPy scalar."""
    x += 1.0
    return x, x * 2.0, x[()]


@case(lambda: (_grid(2, 3),), lambda: (np.zeros((0, 3)),))
def empty_sum_and_mean(m):
    """An empty sum is zero, an empty mean is NaN, and the reduced axis still disappears."""
    return m.sum(axis=0), m.sum(axis=1), m.mean()


@case(lambda: (_grid(3),), lambda: (np.zeros(0),))
def empty_max_raises(a):
    """max of no elements raises ValueError."""
    return a.max()


@case(lambda: (np.ones((2, 0)), np.ones((0, 3))))
def matmul_over_empty_axis(a, b):
    """A product over an axis of length zero is all zeros."""
    return a @ b


@case(
    lambda: (_grid(5), _grid(5)),
    lambda: (_grid(5), _grid(1)),
    lambda: (_grid(1), _grid(5)),
    lambda: (_grid(5), _grid(6)),
)
def size_one_after_size_n(a, b):
    """Length one broadcasts even after a call with equal lengths; 5 against 6 raises ValueError."""
    return a * b + b


@case(lambda: (_grid(4),), lambda: (_read_only(_grid(4)),))
def write_to_read_only(a):
    """Writing to a read-only array raises ValueError and changes nothing."""
    a[2] = 0.0
    return a.sum()


@case(lambda: (_grid(5, dtype="<i4"),), lambda: (_grid(5, dtype=">i4"),))
def big_endian_input(a):
    """Byte order does not affect values, and results are in native order."""
    return a + a, a.sum()


@case(lambda: (_grid(20),), lambda: (_unaligned(_grid(20)),))
def unaligned_input(a):
    """An array that starts at an odd address reads and writes normally."""
    a *= 3.0
    return a.sum()


@case(lambda: (_grid(2, 2, dtype=np.int32), _grid(2, 1, dtype=np.float32)))
def concatenate_promotes(a, b):
    """Joining int32 and float32 gives float64."""
    return np.concatenate((a, b), axis=-1)


@case(lambda: (_grid(3, 2),), lambda: (np.asfortranarray(_grid(3, 2)),))
def results_keep_fortran_order(m):
    """Elementwise results and concatenations of F-ordered inputs are F-ordered."""
    return (m + 1.0).strides, np.concatenate((m, m)).strides


# NaN and signed zero


@case(
    lambda: (np.array([1.0, NAN, 9.0, NAN]),),
    lambda: (np.array([NAN, 4.0, -4.0, 0.0]),),
    lambda: (np.append(np.arange(66.0), NAN),),
)
def nan_in_extrema(a):
    """max and min are NaN wherever the NaN sits; argmax and argmin point at the first one."""
    return a.max(), a.min(), a.argmax(), a.argmin()


@case(lambda: (np.array([2, -NAN, INF, -1, NAN], np.float32), np.array([0, NAN, INF], np.float32)))
def nan_sorts_last(a, keys):
    """NaN of either sign sorts after infinity, and searchsorted uses the same order."""
    s = np.sort(a)
    return s, np.searchsorted(s, keys), np.searchsorted(s, keys, side="right")


@case(
    lambda: (np.array([-3.0, NAN, 0.5, 3.0]), -1.0, 1.0),
    lambda: (np.array([-3.0, NAN, 0.5, 3.0]), NAN, 1.0),
    lambda: (np.array([-3.0, NAN, 0.5, 3.0]), 2.0, 1.0),
)
def clip_with_nan(a, low, high):
    """NaN in the data or in a bound propagates; with crossed bounds the upper one wins."""
    return np.clip(a, low, high)


@case(lambda: (np.array([NAN, 1.0]),))
def builtin_max_with_nan(a):
    """The builtins keep their first argument beside NaN; np.maximum propagates it, np.fmax drops it."""
    return max(a[0], a[1]), max(a[1], a[0]), min(a[1], a[0]), np.maximum(a[1], a[0]), np.fmax(a[0], a[1])


@case(lambda: (np.array([-0.0, 0.0]),))
def signed_zero(z):
    """Adding 0.0 clears a negative zero, and 0.0 - z is not -z; dividing shows the signs."""
    return 1.0 / (z + 0.0), 1.0 / (0.0 - z), 1.0 / -z, 1.0 / np.abs(z)


@case(lambda: (np.array([2.0, 0.0, INF, NAN]),))
def identities_that_fail_for_nan(a):
    """x * 0, x - x, x / x and x == x are not constants."""
    return a * 0, a - a, a / a, a == a


# Integers and booleans


@case(lambda: (np.array([7, -7, 7, -7, 5, 0, -(2**63)]), np.array([2, 2, -2, -2, 0, 0, -1])))
def integer_floor_division(a, b):
    """Division floors, the remainder has the divisor's sign, a zero divisor gives 0, and MIN // -1 wraps."""
    return a // b, a % b


@case(lambda: (np.float64(3.0), np.float64(0.0)), lambda: (3.0, 0.0))
def scalar_division_by_zero(x, y):
    """NumPy scalars give inf; Python floats raise ZeroDivisionError."""
    return x / y


@case(lambda: (np.array([3, -2, 7]), np.array([39, 63, 30])), lambda: (np.array([3, 2]), np.array([2, -1])))
def integer_array_power(base, exponent):
    """Integer powers are exact and wrap on overflow; a negative exponent raises ValueError."""
    return base**exponent


@case(lambda: (4, 3), lambda: (4, -2))
def python_int_negative_power(base, exponent):
    """A Python int raised to a negative int is a float."""
    return base**exponent


@case(lambda: (np.array([1, -8, 5, -5], np.int32), np.array([31, 32, 40, 1], np.int32)))
def shift_past_the_width(a, n):
    """Shifting by the width or more gives 0, or -1 for a negative value shifted right."""
    return a << n, a >> n


@case(lambda: (np.array([2**63, 2**53 + 1, 5], np.uint64), np.array([2**63 - 1, 2**53, -1])))
def uint64_with_int64(u, s):
    """Arithmetic goes to float64, but comparisons are exact."""
    return u + s, u > s, u == s


@case(lambda: (np.array([2**60 + 1, 2**62 + 3, 9], np.uint64),))
def uint64_with_python_int(u):
    """A uint64 scalar combined with a Python int stays uint64 and keeps its low bits."""
    state = u[0]
    for i in range(1, u.shape[0]):
        state = state * 33 + u[i] + 1
    return state


@case(lambda: (np.array([10, 250], np.uint8),))
def uint8_scalars_wrap(p):
    """uint8 elements wrap at 256 unless int() widens them first."""
    return p[0] + p[1], p[0] - p[1], int(p[0]) - int(p[1])


@case(lambda: (np.array([100, -100], np.int8), 100), lambda: (np.array([100, -100], np.int8), 200))
def python_int_must_fit(a, k):
    """A Python int takes the array's dtype; one that does not fit raises OverflowError."""
    return a + k


@case(lambda: (np.array([True, True, False]), np.array([True, False, False])))
def bool_arithmetic(p, q):
    """For NumPy booleans + is or, * is and, ~ is not; mixing in an int makes them count."""
    return p + q, p * q, p[0] + q[0], ~p[0], p + 1


@case(
    lambda: (np.full(5, 90, np.int8),),
    lambda: (np.full(5, 200, np.uint8),),
    lambda: (np.ones(5, np.bool_),),
)
def small_integer_sums_widen(a):
    """sum and cumsum accumulate in 64 bits, unsigned for unsigned input."""
    return a.sum(), np.cumsum(a)


@case(lambda: (30,), lambda: (100,))
def python_int_outgrows_64_bits(n):
    """Python ints never wrap."""
    a, b = 0, 1
    for _ in range(n):
        a, b = b, a + b
    return a


@case(lambda: (12, 34, 97), lambda: (2**40 + 7, 2**41 + 11, 1_000_000_007))
def python_int_intermediate_overflow(a, b, modulus):
    """The product is exact even though only the arguments and the result fit in 64 bits."""
    return a * b % modulus


# Floating point, promotion and casts


@case(lambda: (_grid(3, dtype=np.float32), 0.1), lambda: (_grid(3, dtype=np.float32), np.float64(0.1)))
def float32_with_scalar(a, k):
    """A Python float leaves float32 alone; a float64 scalar of the same value promotes it."""
    return a * k, a[0] * k, a**2


@case(lambda: (np.array([2.0**24, 1, 1, 1, 1], np.float32),))
def float32_loop_accumulator(a):
    """0.0 plus a float32 is float32, so the ones are lost to rounding."""
    total = 0.0
    for x in a:
        total += x
    return total - a[0]


@case(lambda: (np.full(300_000, 0.3, np.float32),))
def float32_sum_accuracy(a):
    """Pairwise summation stays within about 1e-6 of the true total; a running float32 sum does not."""
    return a.sum(), a.mean()


@case(lambda: (1e9 + np.array([1.0, 2.0, 4.0, 9.0]),))
def variance_with_large_offset(a):
    """The mean is subtracted before squaring, so the offset does not matter."""
    return a.var(), a.std()


@case(lambda: (np.array([0.5, 1.5, 2.5, -2.5, 0.49999999999999994]),))
def round_half_to_even(a):
    """Ties go to the even neighbour; the builtin round returns a Python int."""
    return np.round(a), np.rint(a), round(a[2])


@case(lambda: (np.array([2.9, -2.9, 0.4, -0.0]), np.array([300, -1, 128, 256])))
def astype_casts(f, i):
    """Floats truncate toward zero, ints wrap, and anything non-zero is True."""
    return f.astype(np.int32), f.astype(np.bool_), i.astype(np.int8), i.astype(np.bool_)


@case(lambda: (_grid(3, dtype=np.int64), 2), lambda: (_grid(3, dtype=np.int64), 2.5))
def in_place_cast_is_checked(a, k):
    """Scaling an int array in place by a float raises a TypeError and changes nothing."""
    a *= k
    return a


@case(lambda: (np.array([2048, 300, 0.5], np.float16),))
def float16_rounds_every_step(h):
    """Each operation rounds to float16, so 2048 + 1 is 2048 and 300 * 300 is inf."""
    return (h + 1) - h, h * h / h


@case(
    lambda: (np.array([3e200 + 4e200j, 1 + 2j]), np.array([1e200 + 2e200j, 2j])),
    lambda: (np.array([1 - 1j]), np.array([0j])),
)
def complex_division(z, w):
    """Division and abs avoid overflow on large parts; a zero divisor gives infinities, not an error."""
    return z / w, np.abs(z)


@case(lambda: (np.array([1e6, 1e10, 1e15, 1e22, 1e300]),), lambda: (np.array([1e5, 3e9, 1e30], np.float32),))
def sin_cos_of_large_arguments(x):
    """Range reduction is accurate for every finite argument."""
    return np.sin(x), np.cos(x)


@case(lambda: (np.array([-800.0, 1.0, 709.5, 710.0]),), lambda: (np.array([-110, 88.5, 89], np.float32),))
def exp_overflows(x):
    """exp is finite right up to the limit, then inf; log does not undo the overflow or underflow."""
    return np.exp(x), np.log(np.exp(x))


@case(lambda: (np.array([5e-324, 3e-310]),))
def denormals_are_kept(tiny):
    """Subnormal numbers are not flushed to zero."""
    return tiny > 0.0, (tiny + tiny) / tiny, np.log(tiny)


@case(lambda: _twice(np.array([0.1, 1e8 + 0.3, 1 / 3])))
def products_round_separately(a, b):
    """Both products are rounded before the subtraction, so equal inputs give exactly zero."""
    return np.sign(a * a - b * b)


@case(lambda: (np.array([4.0]),), lambda: (np.array([-4.0]),))
def math_domain_error(a):
    """For a negative value np.sqrt gives NaN, but math.sqrt raises ValueError."""
    return np.sqrt(a[0]), math.sqrt(a[0])


# Keyword arguments


@case(lambda: (_grid(4), np.array([2.0, 0.0, 4.0, 0.0]), np.full(4, -1.0)))
def out_and_where(a, b, out):
    """Unselected elements of out keep their values, and out itself is returned."""
    return np.divide(a, b, out=out, where=b != 0)


@case(lambda: (_grid(2, 3, 4),))
def keepdims_and_tuple_axes(t):
    """Axes may be a tuple or negative, and keepdims leaves them with length one."""
    return t - t.mean(axis=(0, 2), keepdims=True), t.max(axis=-2), t.argmin(axis=1, keepdims=True)


@case(lambda: (_grid(3, 4), 0), lambda: (_grid(1, 4), 0), lambda: (_grid(3, 4), -1), lambda: (_grid(3, 4), 2))
def axis_given_at_run_time(m, axis):
    """An axis of length one is removed like any other; a missing axis raises AxisError."""
    return m.sum(axis=axis)


# Indexing


@case(lambda: (np.zeros(4), np.array([1, 3, 1, 1])))
def duplicate_indices_add_once(a, idx):
    """+= through repeated indices adds once per distinct position."""
    a[idx] += 5.0
    return a


@case(lambda: (np.zeros(4), np.array([1, 3, 1, -1]), _grid(4)))
def add_at_adds_every_time(a, idx, weights):
    """np.add.at adds once per occurrence."""
    np.add.at(a, idx, weights)
    return a


@case(lambda: (_grid(5),))
def negative_index_in_loop(a):
    """An index that goes negative at run time counts from the end."""
    out = np.empty_like(a)
    for i in range(a.shape[0]):
        out[i] = a[i] - a[i - 2]
    return out


@case(lambda: (np.zeros(8)[:4], 4), lambda: (np.zeros(8)[:4], 6))
def index_error_after_partial_writes(a, n):
    """Running off the end raises IndexError; the writes made before it remain."""
    for i in range(n):
        a[i] = i + 1.0


@case(
    lambda: (_grid(12)[4:8], np.array([3, -4])),
    lambda: (_grid(12)[4:8], np.array([0, 4])),
    lambda: (_grid(12)[4:8], np.array([-5, 0])),
)
def gather_out_of_bounds(a, idx):
    """An index array is checked at both ends and raises IndexError."""
    return a[idx]


@case(lambda: (_grid(6), -100, 100), lambda: (_grid(6), 4, 2), lambda: (_grid(6), -2, 0))
def slice_bounds_are_clamped(a, start, stop):
    """Slice bounds never raise; they clamp, and crossed bounds give an empty view."""
    return a[start:stop], a[stop:start:-1]


@case(lambda: (_grid(2, 3), 2.5), lambda: (_grid(2, 3), 99.0))
def boolean_mask_select_and_assign(m, limit):
    """A mask selects a flat copy whose length depends on the data."""
    mask = m > limit
    picked = m[mask]
    m[mask] = picked[::-1]
    return picked


@case(lambda: (_grid(4), np.arange(4) % 2 == 0), lambda: (_grid(4), np.arange(3) % 2 == 0))
def mask_of_wrong_length(a, mask):
    """A mask shorter than the axis raises IndexError."""
    return a[mask]


@case(lambda: (_grid(2, 3, 4), np.array([3, 0])))
def advanced_indices_split_by_slice(t, idx):
    """An integer and an index array separated by a slice put the indexed axis first."""
    return t[1, :, idx]


# State that changes between calls

GAIN = 2.0
WEIGHTS = np.ones(3)


def _with_gain(value):
    global GAIN
    GAIN = value
    return (_grid(3, dtype=np.int64),)


@case(lambda: _with_gain(2.0), lambda: _with_gain(-0.5), lambda: _with_gain(2))
def global_rebound(a):
    """A global is read on every call, including its type."""
    return a * GAIN


def _with_weights(*values):
    WEIGHTS[:] = values
    return (_grid(3),)


@case(lambda: _with_weights(1, 1, 1), lambda: _with_weights(0, 5, 0))
def global_array_mutated(a):
    """Changes made inside a global array are seen by the next call."""
    return a * WEIGHTS


def _make_closure_case():
    offset = 0.0

    def with_offset(value):
        nonlocal offset
        offset = value
        return (_grid(3),)

    @case(lambda: with_offset(1.0), lambda: with_offset(50.0))
    def closure_variable_rebound(a):
        """A closure variable is read on every call."""
        return a + offset


_make_closure_case()


def _with_default(value):
    default_replaced.__defaults__ = (value,)
    return (_grid(3),)


@case(lambda: _with_default(1.0), lambda: _with_default(4.0), lambda: (_grid(3), 9.0))
def default_replaced(a, step=1.0):
    """An omitted argument takes the function's current default."""
    return a - step


def _square(a):
    return a * a


def _negate(a):
    return -a


transform = _square


def _with_transform(fn):
    global transform
    transform = fn
    return (_grid(3),)


@case(lambda: _with_transform(_square), lambda: _with_transform(_negate))
def called_function_rebound(a):
    """A call to an undecorated function goes to whatever the name refers to now."""
    return transform(a) + 1.0


def _with_seed(seed):
    np.random.seed(seed)
    return (np.zeros(3),)


@case(lambda: _with_seed(1), lambda: _with_seed(2))
def global_random_state(a):
    """np.random draws from the state that the caller seeded."""
    return a + np.random.random(3) - np.random.random()


@case(lambda: (_grid(2),), lambda: (_grid(2) * 2,))
def print_inside_loop(a):
    """print runs once per iteration on every call and shows the current value."""
    total = 0.0
    for x in a:
        total += x
        print("total", total)
    return total


# Control flow


@case(lambda: (2**53 + 1, 0), lambda: (2**53 + 1, 2))
def variable_changes_type_in_loop(x, halvings):
    """The value is an exact int until the first division makes it a float."""
    for _ in range(halvings):
        x = x / 2
    return x


@case(lambda: (5,), lambda: (0,))
def loop_variable_after_loop(n):
    """The variable keeps its last value; after no iterations reading it raises UnboundLocalError."""
    total = 0
    for i in range(0, n, 2):
        total += i
    return i, total


@case(
    lambda: (np.array([1, -2, 3]),),
    lambda: (np.array([1, -2, 0, 3]),),
    lambda: (np.array([1, 500, 0]),),
)
def break_continue_else_return(a):
    """else runs only when the loop was not left by break or return."""
    total = 0
    for x in a:
        if x < 0:
            continue
        if x == 0:
            break
        if x > 100:
            return -1
        total += int(x)
    else:
        total += 1000
    return total


@case(lambda: (np.array([2.0, 1.0, -1.0]),), lambda: (np.ones(3),), lambda: (np.ones(0),))
def short_circuit_guards_index(a):
    """The right side of and/or is not evaluated when the left side decides."""
    i = 0
    while i < a.shape[0] and a[i] > 0:
        i += 1
    if i == a.shape[0] or a[i] == 0:
        return -1
    return i


# Subclasses and object arrays


@case(lambda: (_grid(4),), lambda: (np.ma.array(_grid(4), mask=[0, 1, 0, 1]),))
def masked_array_argument(a):
    """Masked elements stay masked and are left out of reductions."""
    return a * 2.0, a.sum()


@case(lambda: (_grid(2, 2),), lambda: (_grid(2, 2).view(np.matrix),))
def matrix_argument(m):
    """For np.matrix, * is the matrix product and a row stays two-dimensional."""
    return m * m, m[0]


@case(lambda: (np.array([2**70, 3, -1], dtype=object),))
def object_array_argument(a):
    """Object arrays use Python arithmetic on each element."""
    return a * a, a.sum()


MAY_FALL_BACK = {
    "big_endian_input",
    "global_random_state",
    "masked_array_argument",
    "matrix_argument",
    "object_array_argument",
    "print_inside_loop",
    "python_int_intermediate_overflow",
    "python_int_negative_power",
    "python_int_outgrows_64_bits",
    "unaligned_input",
    "variable_changes_type_in_loop",
}
