"""Makes `jit` interpret its traces, which tests guards, drivers and recovery without the cost of compiling."""

import contextlib
import dataclasses
import functools
import types
from collections.abc import Iterator
from unittest import mock

from jitcore.driver.programs import Programs
from jitcore.ir.interpreter import interpret
from jitcore.ir.verifier import verify
from jitcore.runtime import entry
from jitcore.runtime.calling import abi, guards
from tests.support.interpreted import SiteHost

OURS = ("jitcore.", "tests.")


@contextlib.contextmanager
def interpreting() -> Iterator[None]:
    with mock.patch.object(Programs, "get", _uncompiled), mock.patch.object(entry, "Variant", _Variant):
        yield


def _uncompiled(programs, traced, settings):
    verify(traced.function)
    return types.SimpleNamespace(address=dataclasses.replace(traced, examples=[]))  # a program keeps no arguments


class _Variant(entry.Variant):
    """Its `code` is a trace."""

    def __init__(self, call_shape, checks, *, code=None, recover=None, python=None, **unused):
        super().__init__(call_shape, checks, python=python or functools.partial(_run, code, recover))
        self.is_python = code is None


class _Host(SiteHost):
    """As native code does, it notes the site of an error, and gives one object for all of a buffer."""

    def __init__(self, sites):
        super().__init__(sites)
        self.failed_site, self._arrays = -1, {}

    def failure(self, op, details):
        self.failed_site = op.attrs["site"]
        return super().failure(op, details)

    def result(self, op, operands):
        with self._at(op):
            return super().result(op, list(map(self._one_object, self.sites[op.attrs["site"]].leaves, operands)))

    def _one_object(self, leaf, x):
        is_whole = isinstance(leaf, abi.Array) and leaf.whole
        return self._arrays.setdefault((x.ctypes.data, x.shape, x.strides, x.dtype), x) if is_whole else x

    def call(self, op, operands):
        with self._at(op):
            return super().call(op, operands)

    @contextlib.contextmanager
    def _at(self, op):
        before, self.failed_site = self.failed_site, op.attrs["site"]
        yield
        self.failed_site = before


def _run(traced, recover, /, *args, **keywords):
    words, host = {}, _Host(traced.sites)
    for guard in traced.guards:
        if isinstance(guard, guards.Read):
            value = words[guard.word] = guards.follow(guard.path, [*args, *keywords.values()])
            if isinstance(guard.leaf, abi.Array):
                strides = [stride // value.itemsize for stride in value.strides]
                words.update(enumerate([*value.shape, *strides], guard.word + 2))
    try:
        return interpret(traced.function, map(words.get, traced.function.attrs["words"]), host)
    except Exception as raised:
        error = raised
    try:
        return recover(host.failed_site, _without_our_frames(error), args, keywords)
    except BaseException as raised:
        _without_our_frames(raised)
        raise


def _without_our_frames(error):
    """Native code has none."""
    while (frames := error.__traceback__) and frames.tb_frame.f_globals.get("__name__", "").startswith(OURS):
        error.__traceback__ = frames.tb_next
    return error
