"""Imports a part of jitcore on first use, which may be in the middle of a program's work."""

from __future__ import annotations

import importlib
import sys
from types import ModuleType

from jitcore.utils.locks import IMPORTING


def import_or_undo(name: str) -> ModuleType:
    """After Ctrl-C, the next attempt starts afresh.

    Python drops only the modules that were interrupted. Those in a cycle with one would keep its unfinished self.
    """
    with IMPORTING:
        before = set(sys.modules)
        try:
            return importlib.import_module(name)
        except BaseException:
            for new in set(sys.modules) - before:
                if new.startswith("jitcore."):
                    _forget(new)
            raise


def _forget(name: str) -> None:
    package, _, own = name.rpartition(".")
    del sys.modules[name]
    if package in sys.modules:
        vars(sys.modules[package]).pop(own, None)
