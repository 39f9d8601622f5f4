"""Imports every module that registers implementations of Python's and NumPy's functions."""

import importlib
import pkgutil

from jitcore.trace import calls, dtypes, labelled, numpy, python, sparse, transforms

for _package in (numpy, labelled, dtypes, sparse, python, calls, transforms):
    for _module in pkgutil.walk_packages(_package.__path__, f"{_package.__name__}."):
        importlib.import_module(_module.name)
