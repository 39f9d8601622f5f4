"""The trial in a child process, on systems that are not tested on hardware."""

import functools
import sys

import pytest

import jitcore
from jitcore.api import jitted
from jitcore.cli import main
from jitcore.driver import self_test
from jitcore.runtime.platform import systems


@pytest.fixture
def restart(monkeypatch, tmp_path):
    """Forgets what a new process would not know. The first is on an untested system, with an empty cache."""

    def forget():
        monkeypatch.setattr(self_test, "failure", functools.cache(self_test.failure.__wrapped__))
        monkeypatch.setattr(jitted, "_platform_problems", functools.cache(jitted._platform_problems.__wrapped__))

    monkeypatch.setattr(type(systems.HOST), "is_tested_on_hardware", False)
    monkeypatch.delenv("JITCORE_SELF_TEST")
    monkeypatch.setenv("JITCORE_CACHE_DIR", str(tmp_path / "cache"))
    forget()
    return forget


@pytest.fixture
def child(monkeypatch, tmp_path):
    """Puts another program in the place of the cases."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(self_test, "_PROGRAM", "cases")
    return (tmp_path / "cases.py").write_text


def test_this_system_passes_and_is_not_tried_again(restart, monkeypatch):
    assert self_test.failure() == ""
    restart()
    monkeypatch.delattr(self_test, "_run")
    assert jitcore.jit(lambda x: x + 1, strict=True)(1) == 2


def test_after_a_crash_functions_warn_once_and_run_as_python(restart, child, tmp_path):
    child("import os; os._exit(139)")
    with pytest.warns(jitcore.FallbackWarning, match="self-test failed.*crashed with status 139") as caught:
        functions = [jitcore.jit(lambda x, k=k: x + k) for k in range(2)]
    assert [f(1) for f in functions] == [1, 2] and len(caught) == 1 and not any(f.compilations for f in functions)
    f = functions[0]
    for native in (lambda: f.explain(1), lambda: f.as_cfunc("int (int)"), lambda: jitcore.save(f, tmp_path / "f", 1)):
        with pytest.raises(jitcore.CompileError, match="self-test failed"):
            native()


def test_a_failure_stands_until_the_cache_is_cleared(restart, child):
    child("raise SystemExit('softmax differs')")
    assert "(softmax differs)" in self_test.failure()
    child("")
    restart()
    assert "(softmax differs)" in self_test.failure()
    main(["cache", "clear"])
    restart()
    assert self_test.failure() == ""


def test_a_hang_is_a_failure(restart, child, monkeypatch):
    child("import time; time.sleep(600)")
    monkeypatch.setattr(self_test, "_PATIENCE", 0.01)
    assert "did not end" in self_test.failure()


@pytest.mark.parametrize(("name", "value"), [("frozen", True), ("executable", "/bin/blender"), ("executable", None)])
def test_an_application_is_never_started_again(restart, monkeypatch, name, value):
    monkeypatch.setattr(sys, name, value, raising=False)
    assert "no Python interpreter to run it with); JITCORE_SELF_TEST=0" in self_test.failure()
    monkeypatch.setenv("JITCORE_SELF_TEST", "0")
    restart()
    assert self_test.failure() == ""
