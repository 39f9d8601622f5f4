"""Compiles the code for a distribution, once in a process, and trusts it only if it draws what the library draws."""

from __future__ import annotations

import copy
import ctypes
import functools
import importlib
import itertools
import random
import struct
from collections.abc import Sequence
from ctypes import Structure, c_int64, c_void_p

import numpy as np

from jitcore.runtime.native import context
from jitcore.runtime.native.state import Context, Slot
from jitcore.runtime.native.variant_records import Verdict
from jitcore.runtime.platform import cpython_api as py
from jitcore.runtime.platform import cpython_layout
from jitcore.runtime.random import generators
from jitcore.runtime.random.distributions import DISTRIBUTIONS, Distribution, Parameter
from jitcore.toolchain.builder import Function, Module, Val, Variable
from jitcore.toolchain.linker import Library
from jitcore.toolchain.routines import Ref, load_word, return_if, store_word, symbol
from jitcore.toolchain.target import compile_object, host
from jitcore.toolchain.types import F64, I32, I64, PTR

NOT_IN_PAYLOAD, MOST_AXES = -1, 3
_SYMBOL, _TRIAL, _TRIALS = "jc_draw", "jc_trial", 16
_SCALES = (1, 0.1, 25)  # of the examples, since the size of a parameter often chooses the algorithm


class Argument(Structure):
    _fields_ = (
        ("word", c_int64),  # of the payload, or NOT_IN_PAYLOAD
        ("constant", c_int64),  # its bits, in that case
        ("is_integer", c_int64),
    )

    @classmethod
    def of(cls, number: float) -> Argument:
        bits = number if isinstance(number, int) else struct.unpack("q", struct.pack("d", number))[0]
        return cls(NOT_IN_PAYLOAD, bits, isinstance(number, int))


class Draw(Structure):
    """What a sampler is told about one site."""

    _fields_ = (
        ("generator", c_void_p),  # null if the payload starts with it
        ("arguments", Argument * 3),
        ("dtype", c_void_p),  # of the array to make, or null for one number
        ("rank", c_int64),
        ("extents", Argument * MOST_AXES),
    )

    @classmethod
    def of(
        cls,
        generator: object | None,
        arguments: Sequence[Argument],
        dtype: object = None,
        shape: Sequence[Argument] = (),
    ) -> Draw:
        """The caller keeps the generator and the dtype alive."""
        generator, dtype = (None if x is None else id(x) for x in (generator, dtype))
        return cls(generator, (*arguments,), dtype, len(shape), (*shape,))


@functools.cache
def sampler(method: str) -> int | None:
    """The address of the code for an `entry.NativeCall` whose data is a `Draw`, or None if the library has changed."""
    distribution, module = DISTRIBUTIONS[method], Module()
    _emit(module.define(_SYMBOL, I64, [PTR] * 5, export=True), distribution)
    _emit_trial(module.define(_TRIAL, I64, [PTR] * 5, export=True))
    numpy_functions = ctypes.CDLL(importlib.import_module("numpy.random._generator").__file__)
    wanted = [name for name in module.declared() if name.startswith("random_")]
    if not all(hasattr(numpy_functions, name) for name in wanted):
        return None
    imports = {name: ctypes.cast(numpy_functions[name], c_void_p).value or 0 for name in wanted}
    library = Library(
        compile_object(str(module), host(), effort=1), [_SYMBOL, _TRIAL], imports | cpython_layout.numpy_api()
    )
    cpython_layout.immortal(library)
    agrees = all(_agrees(library[_TRIAL], cls, method) for cls in distribution.by_class())
    return library[_SYMBOL] if agrees else None


def _emit(fn: Function, distribution: Distribution) -> None:
    ctx, draw, (payload, result, made) = Ref(Context, fn.args[0]), Ref(Draw, fn.args[1]), fn.args[2:]
    given = Ref(Argument, draw.address("arguments"))
    arguments = [_argument(given.nth(k), parameter, payload) for k, parameter in enumerate(distribution.parameters)]
    generator = fn.variable(draw["generator"])
    with fn.when(generator.get().eq(0)):
        generator.set(Ref(Slot, payload.load(PTR))["object"])
    with fn.when(ctx["generator"].ne(generator.get()), rarely=True):
        verdict = generators.claim(fn, ctx, generator.get())
        return_if(verdict.ne(Verdict.ACCEPTED), verdict)
    count, out = fn.variable(fn.const(I64, 1)), fn.variable(result)
    with fn.when(draw["dtype"].ne(0)):
        array = _new_array(draw, payload, count, distribution.longest)
        made.store(array)
        out.set(array["data"])
    for cls, fill in distribution.by_class().items():
        with fn.when(generators.has_class(generator.get(), cls)):
            fill.emit(ctx["generator_state"], count.get(), out.get(), *arguments)
            fn.ret(Verdict.ACCEPTED)
    fn.ret(Verdict.REJECTED)


def _new_array(draw: Ref, payload: Val, count: Variable, longest: int) -> Ref:
    """An empty one is left to NumPy, which checks the parameters even then."""
    fn, extents = draw.fn, draw.fn.stack(f"[{MOST_AXES} x i64]")
    with fn.count(0, draw["rank"]) as axis:
        extent = _bits(Ref(Argument, draw.address("extents")).nth(axis), payload)
        return_if((extent < 1) | (extent > longest) | (extent * count.get() > longest), Verdict.REJECTED)
        count.set(extent * count.get())
        store_word(extents, axis, extent)
    ndarray, dtype = symbol(fn, "PyArray_Type"), py.new_reference(draw["dtype"])
    array = py.PyArray_NewFromDescr(fn, ndarray, dtype, draw["rank"].to(I32), extents, 0, 0, 0, 0)
    return_if(array.eq(0), Verdict.INTERRUPTED)
    return Ref(cpython_layout.PyArray, array)


def _emit_trial(fn: Function) -> None:
    """One draw for Python, after which the context lets go of the generator, as it does at the end of a call."""
    verdict = fn.call(_SYMBOL, I64, *fn.args)
    context.take_gil(fn, fn.args[0])
    fn.ret(verdict)


def _bits(argument: Ref, payload: Val) -> Val:
    bits = argument.fn.variable(argument["constant"])
    with argument.fn.when(argument["word"].ne(NOT_IN_PAYLOAD)):
        bits.set(load_word(payload, argument["word"]))
    return bits.get()


def _argument(argument: Ref, parameter: Parameter, payload: Val) -> Val:
    bits = _bits(argument, payload)
    if parameter.is_integer:
        return bits
    real = argument["is_integer"].ne(0).select(bits.to(F64), bits.bitcast(F64))
    return_if(~((real > parameter.low) & (real < parameter.high)), Verdict.REJECTED)
    return real


def _agrees(code: int, cls: type, method: str) -> bool:
    """It must accept the examples themselves, and may leave the scaled ones to Python."""
    generator = cls(0 if cls is random.Random else np.random.PCG64(0))
    run, twin = ctypes.PYFUNCTYPE(c_int64, *[c_void_p] * 5)(code), copy.deepcopy(generator)
    scaled = [[type(x.example)(x.example * scale) for scale in _SCALES] for x in DISTRIBUTIONS[method].parameters]
    for k, examples in enumerate(itertools.product(*scaled)):
        ctx, draw, result = Context(), Draw.of(generator, [*map(Argument.of, examples)]), c_int64()
        for _ in range(_TRIALS):
            if run(ctypes.byref(ctx), ctypes.byref(draw), None, ctypes.byref(result), None) != Verdict.ACCEPTED:
                if k == 0:
                    return False
            elif np.asarray(getattr(twin, method)(*examples)).tobytes() != bytes(result):
                return False
    return all(generator.random() == twin.random() for _ in range(_TRIALS))
