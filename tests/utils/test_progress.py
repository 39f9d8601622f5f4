"""The sign of life during long compilations."""

import io
import sys
import threading

import pytest

import jitcore
from jitcore.trace import tracer
from jitcore.utils import progress

USES = {
    "call": lambda path: jitcore.jit(abs)(-1),
    "explain": lambda path: jitcore.jit(abs).explain(-1),
    "save": lambda path: jitcore.save(abs, path, -1),
}


@pytest.mark.parametrize("is_terminal", [True, False])
@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_only_a_terminal_is_told(use, is_terminal, monkeypatch, tmp_path):
    stream, trace = io.StringIO(), tracer.trace
    stream.isatty = lambda: is_terminal

    def slowly(*args, **keywords):
        for timer in (x for x in threading.enumerate() if isinstance(x, threading.Timer)):
            timer.join()
        return trace(*args, **keywords)

    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "PATIENCE", 0)
    monkeypatch.setattr(tracer, "trace", slowly)
    use(tmp_path / "abs.jit")
    assert stream.getvalue() == "jitcore is still compiling abs ...\n" * is_terminal
