"""Lets threadpoolctl see and limit our threads, whichever of the two packages is imported first."""

from __future__ import annotations

import importlib.util
import sys
from contextlib import suppress
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import jitcore
from jitcore.runtime import threads
from jitcore.utils.machine import MAX_THREADS

_PACKAGE = "threadpoolctl"


def register() -> None:
    """Importing threadpoolctl sets an environment variable of OpenMP's, so that is left to whoever uses it."""
    if _PACKAGE in sys.modules:
        _add_controller(sys.modules[_PACKAGE])
    else:
        sys.meta_path.insert(0, _ImportWatcher())


class _ImportWatcher:
    """Finds nothing itself. It adds a step to the loading of the package that the other finders find."""

    def __init__(self) -> None:
        self._searching = False

    def find_spec(self, name: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != _PACKAGE or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        _add_controller(module)


def _add_controller(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # it came with version 3.2
        return
    # threadpoolctl looks for shared libraries that are loaded. We have none, so the one that links our code stands in.
    with suppress(ImportError, OSError):
        importlib.import_module("llvmlite.binding")

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "jitcore"
        filename_prefixes = ("libllvmlite",)

        def get_num_threads(self) -> int:
            return threads.get_num_threads()

        def set_num_threads(self, num_threads: int) -> None:
            threads.set_num_threads(min(max(num_threads, 1), MAX_THREADS))

        def get_version(self) -> str:
            return jitcore.__version__

    threadpoolctl.register(Controller)
