"""The sign of life during long compilations."""

import io
import sys
import threading

import pytest

import jitcore
from jitcore.driver.programs import Programs
from jitcore.utils import progress


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_terminal_is_told(is_terminal, monkeypatch):
    stream, get = io.StringIO(), Programs.get
    stream.isatty = lambda: is_terminal

    def slowly(*args):
        for timer in (x for x in threading.enumerate() if isinstance(x, threading.Timer)):
            timer.join()
        return get(*args)

    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "PATIENCE", 0)
    monkeypatch.setattr(Programs, "get", slowly)
    assert jitcore.jit(abs)(-1) == 1
    assert stream.getvalue() == "jitcore is still compiling abs ...\n" * is_terminal
