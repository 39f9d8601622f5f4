"""The generalised ufuncs beneath `numpy.linalg` and `numpy.fft`, by the names that `lapack` ops give them."""

from __future__ import annotations

import importlib

import numpy as np

POCKETFFT = "pocketfft_"  # starts the name of a Fourier transform


def gufunc(name: str) -> np.ufunc | None:
    module = "numpy.fft._pocketfft_umath" if name.startswith(POCKETFFT) else "numpy.linalg._umath_linalg"
    return getattr(importlib.import_module(module), name.removeprefix(POCKETFFT), None)
