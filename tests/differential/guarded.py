"""Interprets traces behind their real guards, which tests when a trace is reused without the cost of compiling it."""

import functools
from collections.abc import Callable

from jitcore.errors import CompileError
from jitcore.ir.interpreter import interpret
from jitcore.ir.verifier import verify
from jitcore.runtime.calling import abi, entry, guards
from jitcore.runtime.calling.sites import NeedsPython
from jitcore.trace import tracer
from jitcore.trace.boundary.size_policy import SizeHistory
from tests.support.interpreted import SiteHost


def guarded(fn: Callable) -> Callable:
    """Like `jit(fn, strict=True)`, for positional arguments."""
    sizes = SizeHistory(True)

    def miss(*args):
        try:
            traced = tracer.trace(fn, args, {}, sizes)
        except tracer.Refused as refused:
            raise CompileError(refused.reason.what) from None
        verify(traced.function)
        variant = entry.Variant((len(args), ()), traced.guards, python=functools.partial(_run, traced))
        variants.add(variant)
        result = variant.call(*args)
        assert result is not entry.MISS, "the guards reject the call that they were made for"
        return result

    variants = entry.Entry(miss)
    return variants.call


def _run(traced, *args):
    words = {}
    for guard in traced.guards:
        if isinstance(guard, guards.Read):
            value = words[guard.word] = guards.follow(guard.path, args)
            if isinstance(guard.leaf, abi.Array):
                strides = [stride // value.itemsize for stride in value.strides]
                words.update(enumerate([*value.shape, *strides], guard.word + 2))
    try:
        return interpret(traced.function, map(words.get, traced.function.attrs["words"]), SiteHost(traced.sites))
    except (NeedsPython, abi.UnexpectedResult) as surprise:
        raise CompileError(str(surprise)) from None
