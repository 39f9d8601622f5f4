"""Ufuncs, and the functions that are built from them."""

from tests.trace.numpy.tables import table

test_promotion = table(
    """
    f4 + h, f4 * s4, i1 + n, i1 + u1, i8 / i1, mask + mask, mask * h, f2 + n, f2 * f4, z * h, f4 + 1j, i1 + d0, u1 - n
    d0 + d0, i1 // n, i1 % -7, m // h, m % h, i8 // 0, i1 << 2, u1 >> n, ~mask, -u1, abs(i1), i1 & u1, mask ^ mask[0]
    i1**n, m**2, m**-1, odd**0.5, i1 < big, u1 == neg, u1 > i1, i8.astype("u8") < i8, odd == odd, f4 >= h
    np.logical_and(m, i8), np.logical_not(odd), mask == 1, fo + 1, fo + fo, fo * w, fo + v3[:, None], last * m, -gaps
    t.T + 1, np.add(h, n), np.maximum(odd, 0.5), np.fmin(odd, m), v + [1] * 6
    np.add(m, 1, out=fo), np.multiply(i1, 2, dtype="i4"), np.add(f4, 1, f4, where=mask), np.negative(w, out=gaps)
    np.add(h, 1, out=d0)
    np.sign(odd), np.floor(odd), np.rint(m), np.sqrt(u1), np.isnan(odd), np.copysign(m, odd), np.square(i1), np.ceil(i8)
    np.reciprocal(m), np.divmod(m, h), divmod(i8, 3), np.modf(odd), np.modf(i1), np.fix(m), np.isposinf(odd)
    np.isneginf(odd)
    """
)

test_rounding = table(
    """
    np.round(m), fo.round(1), np.round(f4 * 7, -1), np.round(i1, -1), np.round(h), np.around(s4, 1), np.round(z, 1)
    np.round(odd, n), np.round(last, 1), np.round(last), np.round(i8, 1), i8.round(), np.round(n), np.round(f2, 1)
    np.round(m, 1, out=fo)
    np.clip(fo, 0, 2), i1.clip(-big, 3), np.clip(odd, None, h), np.clip(i8, h, w), np.clip(h, 0, 0.1), f4.clip(min=0)
    np.clip(m, 0, 1, out=m)
    np.nan_to_num(odd), np.nan_to_num(odd.T, nan=h, posinf=9), np.nan_to_num(i8), np.nan_to_num(h)
    np.nan_to_num(odd + 1j), np.nan_to_num(f4 / 0)
    np.nan_to_num(odd, copy=False)
    """
)

test_comparing = table(
    """
    np.isclose(m, m + 1e-7), np.isclose(odd, odd), np.isclose(odd, odd, equal_nan=True), np.isclose(i8, 2, atol=1)
    np.isclose(h, 0.3), np.allclose(m, fo), np.allclose(f4, h), np.allclose(z, z, rtol=h)
    np.isclose(u1, u1[::-1], 0, 3), np.isclose(n, 2), np.isclose(f4, 0.125)
    np.array_equal(m, fo), np.array_equal(m, sq), np.array_equal(m, v), np.array_equal(odd, odd)
    np.array_equal(odd, odd, equal_nan=True)
    """
)

test_functions = table(
    """
    np.exp(f4), np.log(odd), np.sin(i8), np.tanh(m), np.arctan2(m, h), abs(m) ** h, n**m, np.hypot(f4, 1)
    np.float_power(f4, n), np.exp(i1 // 16), z.conj(), np.isreal(z), np.iscomplex(m), np.conj(z), m.conj(), abs(z)
    np.angle(z), np.angle(m, deg=True), np.angle(z[0, 0]), z / z[::-1], z * z, np.exp(z), np.sinc(m), np.sinc(f4 * 0)
    np.sinc(h), np.polyval(w, fo), np.polyval([1, n], i8), np.polyval(w, h), np.polyval([h, 1], f4)
    """,
    exact=False,
)

test_errors = table(
    """
    m + v
    i1 + big
    u1 * neg
    i8 += h
    w += m
    np.add(m, 1, out=ro)
    i8**neg
    m & 1
    np.clip(m, 0)
    mask - mask
    bool(m)
    """,
    raises=True,
)
