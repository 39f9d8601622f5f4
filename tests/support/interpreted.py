"""Runs traced programs in the reference interpreter, after any number of passes."""

import ctypes
import functools

import numpy as np

from jitcore.ir.interpreter import Host, Pointer, interpret
from jitcore.ir.types import ArrayType
from jitcore.ir.verifier import verify
from jitcore.runtime.calling import abi, guards
from jitcore.runtime.native.state import Slot
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.tracer import trace


class SiteHost(Host):
    """Boxes and unboxes as the native entry does."""

    def __init__(self, sites, arguments=()):
        self.sites, self.arguments = sites, arguments

    def box(self, leaf, value):
        """The interpreter has only the ticks of dates, so an argument is known again by where those lie."""
        if not is_date(leaf):
            return box(leaf, value)
        dates = box(leaf, value).view(leaf.dtype)
        passed = (x for x in self.arguments if type(x) is np.ndarray and getattr(leaf, "whole", False))
        return next((x for x in passed if _place(x) == _place(dates)), dates)

    def result(self, op, operands):
        site = self.sites[op.attrs["site"]]
        return site(*(self.box(leaf, value) for leaf, value in zip(site.leaves, operands, strict=True)))

    failure = result

    def array(self, owner):
        return Pointer.to(ctypes.cast(Slot.from_address(int(owner)).object, ctypes.py_object).value)

    def call(self, op, operands):
        returned, words = self.result(op, operands), {}
        for guard in self.sites[op.attrs["site"]].guards:
            if isinstance(guard, guards.Read):
                value = words[guard.word] = follow(guard.path, returned)
                if is_date(guard.leaf) and getattr(value, "dtype", None) == guard.leaf.dtype:
                    words[guard.word] = value.view(np.int64)
                elif not isinstance(guard.leaf, abi.Object) and guards.leaf_of(value) != guard.leaf:
                    raise abi.UnexpectedResult(value)
                if isinstance(guard.leaf, abi.Array):
                    strides = [stride // value.itemsize for stride in value.strides]
                    words.update(enumerate([*value.shape, *strides], guard.word + 2))
        return [unbox(result.type, words[word]) for result, word in zip(op.results, op.attrs["words"], strict=True)]


def is_date(leaf):
    return isinstance(leaf, abi.Array | abi.NumpyScalar) and leaf.dtype.kind in "mM"


def _place(array):
    return array.ctypes.data, array.shape, array.strides, array.dtype


def follow(path, root):
    if isinstance(path, guards.Argument):
        return root
    owner = follow(path.of, root)
    return getattr(owner, path.name) if isinstance(path, guards.Attribute) else owner[path.key]


def box(leaf, value):
    if isinstance(leaf, abi.PythonScalar):
        return leaf.type(value)
    if isinstance(leaf, abi.Array) and not leaf.whole:
        value = value.view()
    if isinstance(leaf, abi.Array) and leaf.readonly and value.flags.writeable:
        value = np.lib.stride_tricks.as_strided(value, writeable=False)
    return value


def unbox(type, value):
    if isinstance(type, ArrayType):
        return Pointer.to(value)
    return type.dtype.type(value) if hasattr(type, "dtype") else value


def interpreted(fn, passes=(), *, size_optimizations=True, on_device=False):
    """Like `jit(fn, strict=True)`, but it traces on every call, and interprets what `passes` make of the trace."""

    @functools.wraps(fn)
    def run(*args, **keywords):
        traced = trace(fn, args, keywords, SizeHistory(size_optimizations, on_device=on_device))
        function = traced.function
        verify(function)
        for step in passes:
            function = step(function)
            verify(function)
        return interpret(function, traced.examples, SiteHost(traced.sites, args))

    return run
