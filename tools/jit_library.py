"""A pytest plugin that runs a library's own tests with `jit`, at default settings, on each of its public functions.

    PYTHONPATH=tools pytest -p jit_library --jit networkx --pyargs networkx.linalg

A test that fails only with `--jit` shows a difference from Python. The summary lists the compiler's own failures too,
which a test does not notice because the function then runs as plain Python.
"""

import gc
import importlib
import sys
import types
from collections import Counter
from collections.abc import Iterator

import pytest

import jitcore
from jitcore.driver.fallback import Declined, Warner


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--jit", action="append", default=[], metavar="PACKAGE", help="jit its public functions")


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(JittedLibrary(config.getoption("jit")))


class JittedLibrary:
    """It is made before collection, since test modules import functions by name."""

    def __init__(self, packages: list[str]) -> None:
        self._crashes: Counter[str] = Counter()
        # Many suites make errors of all warnings, or count them.
        pytest.MonkeyPatch().setattr(Warner, "warn", lambda warner, declined, *_: self._note(warner, declined))
        functions = {function for package in packages for function in _public_functions(package)}
        # Modules and registries of methods alike, so that a function stays one object. Classes and defaults stay.
        defaults = {id(function.__kwdefaults__) for function in functions}
        holders = [x for x in gc.get_referrers(*functions) if id(x) not in defaults]
        self._jitted = {function: jitcore.jit(function) for function in functions}
        for holder in holders:
            if type(holder) is list:
                holder[:] = map(self._swapped, holder)
            elif type(holder) is dict and "__module__" not in holder:
                holder |= {self._swapped(k): self._swapped(x) for k, x in holder.items() if k != "__wrapped__"}

    def _swapped(self, x: object) -> object:
        return self._jitted.get(x, x) if type(x) is types.FunctionType else x

    def _note(self, warner: Warner, declined: Declined) -> None:
        if declined.__cause__ is not None:
            self._crashes[f"{warner.name}: {declined.__cause__!r:.200}"] += 1

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for crash, count in self._crashes.most_common():
            terminalreporter.write_line(f"the compiler failed {count} times in {crash}")
        compiled = sum(function.compilations > 0 for function in self._jitted.values())
        terminalreporter.write_line(f"{len(self._jitted)} functions were jitted, and {compiled} got compiled code")


def _public_functions(package: str) -> Iterator[types.FunctionType]:
    importlib.import_module(package)
    for module in [x for name, x in sys.modules.items() if _is_in(package, name)]:
        for x in vars(module).values():
            if type(x) is types.FunctionType and _is_in(package, x.__module__) and not x.__name__.startswith("_"):
                yield x


def _is_in(package: str, module: str | None) -> bool:
    return f"{module}.".startswith(f"{package}.")
