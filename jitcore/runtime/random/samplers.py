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
from jitcore.toolchain.builder import Function, Module, Val
from jitcore.toolchain.linker import Library
from jitcore.toolchain.routines import Ref, load_word, return_if
from jitcore.toolchain.target import compile_object, host
from jitcore.toolchain.types import F64, I64, PTR

NOT_IN_PAYLOAD = -1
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
        ("locator", c_void_p),
        ("generator", c_void_p),  # null if the payload starts with it
        ("arguments", Argument * 3),
    )

    @classmethod
    def of(cls, generator: object | None, arguments: Sequence[Argument]) -> Draw:
        return cls(id(generators.locate), None if generator is None else id(generator), (*arguments,))


@functools.cache
def sampler(method: str) -> int | None:
    """The address of the code for an `entry.NativeCall` whose data is a `Draw`, or None if the library has changed."""
    distribution, module = DISTRIBUTIONS[method], Module()
    _emit(module.define(_SYMBOL, I64, [PTR] * 4, export=True), distribution)
    _emit_trial(module.define(_TRIAL, I64, [PTR] * 4, export=True))
    numpy_functions = ctypes.CDLL(importlib.import_module("numpy.random._generator").__file__)
    wanted = [name for name in module.declared() if name.startswith("random_")]
    if not all(hasattr(numpy_functions, name) for name in wanted):
        return None
    imports = {name: ctypes.cast(numpy_functions[name], c_void_p).value or 0 for name in wanted}
    library = Library(compile_object(str(module), host(), effort=1), [_SYMBOL, _TRIAL], imports)
    cpython_layout.immortal(library)
    agrees = all(_agrees(library[_TRIAL], cls, method) for cls in distribution.by_class())
    return library[_SYMBOL] if agrees else None


def _emit(fn: Function, distribution: Distribution) -> None:
    ctx, draw, (payload, result) = Ref(Context, fn.args[0]), Ref(Draw, fn.args[1]), fn.args[2:]
    given = Ref(Argument, draw.address("arguments"))
    arguments = [_argument(given.nth(k), parameter, payload) for k, parameter in enumerate(distribution.parameters)]
    generator = fn.variable(draw["generator"])
    with fn.when(generator.get().eq(0)):
        generator.set(Ref(Slot, payload.load(PTR))["object"])
    with fn.when(ctx["generator"].ne(generator.get()), rarely=True):
        verdict = generators.claim(fn, ctx, generator.get(), draw["locator"])
        return_if(verdict.ne(Verdict.ACCEPTED), verdict)
    for cls, emit in distribution.by_class().items():
        with fn.when(py.type_of(generator.get()).to(I64).eq(id(cls))):
            result.store(emit(ctx["generator_state"], *arguments))
            fn.ret(Verdict.ACCEPTED)
    fn.ret(Verdict.REJECTED)


def _emit_trial(fn: Function) -> None:
    """One draw for Python, after which the context lets go of the generator, as it does at the end of a call."""
    verdict = fn.call(_SYMBOL, I64, *fn.args)
    context.take_gil(fn, fn.args[0])
    fn.ret(verdict)


def _argument(argument: Ref, parameter: Parameter, payload: Val) -> Val:
    bits = argument.fn.variable(argument["constant"])
    with argument.fn.when(argument["word"].ne(NOT_IN_PAYLOAD)):
        bits.set(load_word(payload, argument["word"]))
    if parameter.is_integer:
        return bits.get()
    real = argument["is_integer"].ne(0).select(bits.get().to(F64), bits.get().bitcast(F64))
    return_if(~((real > parameter.low) & (real < parameter.high)), Verdict.REJECTED)
    return real


def _agrees(code: int, cls: type, method: str) -> bool:
    """It must accept the examples themselves, and may leave the scaled ones to Python."""
    generator = cls(0 if cls is random.Random else np.random.PCG64(0))
    run, twin = ctypes.PYFUNCTYPE(c_int64, *[c_void_p] * 4)(code), copy.deepcopy(generator)
    scaled = [[type(x.example)(x.example * scale) for scale in _SCALES] for x in DISTRIBUTIONS[method].parameters]
    for k, examples in enumerate(itertools.product(*scaled)):
        ctx, draw, result = Context(), Draw.of(generator, [*map(Argument.of, examples)]), c_int64()
        for _ in range(_TRIALS):
            if run(ctypes.byref(ctx), ctypes.byref(draw), None, ctypes.byref(result)) != Verdict.ACCEPTED:
                if k == 0:
                    return False
            elif np.asarray(getattr(twin, method)(*examples)).tobytes() != bytes(result):
                return False
    return all(generator.random() == twin.random() for _ in range(_TRIALS))
