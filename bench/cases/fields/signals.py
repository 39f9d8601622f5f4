"""Filters and transforms of sampled signals."""

import math

import numpy as np

from bench.cases.registry import registrar, size

PROGRAMS = []
program = registrar(PROGRAMS)


def biquad_args(rng, scale):
    sections = np.array([[0.07, 0.14, 0.07, 1, -1.05, 0.3], [1, 2, 1, 1, -1.32, 0.63], [1, -2, 1, 1, -1.9, 0.92]])
    return sections, rng.standard_normal(size(15_000, scale))


@program(biquad_args)
def biquad_cascade(sos, x):
    """Run second-order IIR sections in transposed direct form II, and return their final state too."""
    state = np.zeros((len(sos), 2))
    y = x.copy()
    for s, (b0, b1, b2, _, a1, a2) in enumerate(sos):
        z1 = z2 = 0.0
        for n in range(len(y)):
            sample = y[n]
            y[n] = b0 * sample + z1
            z1 = b1 * sample - a1 * y[n] + z2
            z2 = b2 * sample - a2 * y[n]
        state[s] = z1, z2
    return y, state


def lms_args(rng, scale):
    x = rng.standard_normal(size(15_000, scale) + 32)
    echo = np.convolve(x, rng.standard_normal(8))[: len(x)]
    return x, echo + 0.01 * rng.standard_normal(len(x)), 32


@program(lms_args)
def adaptive_echo_canceller(x, desired, taps, mu=0.5):
    """Identify an echo path with the normalised least-mean-squares filter."""
    w = np.zeros(taps)
    error = np.zeros_like(desired)
    for n in range(taps, len(x)):
        window = x[n - taps + 1 : n + 1][::-1]
        error[n] = desired[n] - w.dot(window)
        w += mu * error[n] * window / (1e-6 + window @ window)
    return w, error


def fft_args(rng, scale):
    n = 2 ** round(math.log2(size(2**14, scale)))
    return (rng.standard_normal(n) + 1j * rng.standard_normal(n),)


@program(fft_args)
def radix2_fft(x):
    """Iterative Cooley-Tukey transform: a bit-reversal permutation, then butterflies."""
    n = len(x)
    if n & (n - 1):
        raise ValueError(f"length {n} is not a power of two")
    a = x.astype(np.complex128)
    j = 0
    for i in range(1, n):
        bit = n >> 1
        while j & bit:
            j ^= bit
            bit >>= 1
        j |= bit
        if i < j:
            a[i], a[j] = a[j], a[i]
    half = 1
    while half < n:
        twiddle = np.exp(-1j * np.pi * np.arange(half) / half)
        for start in range(0, n, 2 * half):
            even = a[start : start + half]
            odd = a[start + half : start + 2 * half] * twiddle
            a[start + half : start + 2 * half] = even - odd
            even += odd
        half *= 2
    return a


@program(lambda rng, scale: (rng.standard_normal(size(600_000, scale) + 256), 8000.0))
def welch_spectrum(x, rate, segment=256):
    """Estimate a power spectrum by averaging overlapping, windowed periodograms."""
    window = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(segment) / segment)
    power = np.zeros(segment // 2 + 1)
    count = 0
    for start in range(0, x.size - segment + 1, segment // 2):
        frame = x[start : start + segment]
        power += np.abs(np.fft.rfft((frame - frame.mean()) * window)) ** 2
        count += 1
    power /= count * rate * (window**2).sum()
    power[1:-1] *= 2
    return np.arange(len(power)) * rate / segment, 10 * np.log10(power)
