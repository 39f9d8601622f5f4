"""Imports every module that registers implementations of Python's and NumPy's functions."""

import importlib
import pkgutil

from jitcore.trace import numpy, python

for _package in (numpy, python):
    for _module in pkgutil.iter_modules(_package.__path__):
        importlib.import_module(f"{_package.__name__}.{_module.name}")
