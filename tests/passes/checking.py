"""Pass tests are text in, text out. Both programs are also verified, and run on edge values to see that they agree."""

import numpy as np

from jitcore.ir.interpreter import Host, Machine, interpret
from jitcore.ir.rewriter import Rewriter
from jitcore.ir.text.parser import parse_function
from jitcore.ir.text.printer import format_function
from jitcore.ir.types import ArrayType
from jitcore.ir.verifier import verify
from jitcore.passes.lower.outline_kernels import outline_kernels
from jitcore.passes.options import Options
from tests.support.compare import Tolerance, assert_same_value

NOTES = ("serial", "apart", "scalar", "loop")  # attributes that only explain a choice, or name a loop
ROUNDS = 6


def check_pass(step, *, given, expect=None, **settings):
    """Assert that the pass turns `given` into `expect`, or leaves it as it is if there is no `expect`.

    The names of variables do not matter, and locations matter only if `expect` has any.
    """
    expect = given if expect is None else expect
    result, wanted = run_pass(step, given, **settings), parse_function(expect)
    verify(wanted)
    assert _text(result, "loc(" in expect) == _text(wanted, "loc(" in expect)


def run_pass(step, given, *, exact=True, rounds=ROUNDS, **options):
    """The pass's result, once it is seen to behave as `given` does. For tests that should not pin all of the text.

    An integer parameter that bounds a loop or an array needs a range, as in `%n: i64 in [0, 9]`. Both ends are tried.
    Clear `exact` where floats may be rounded differently: they are then moderate, and compared with a tolerance.
    """
    before = parse_function(given)
    verify(before)
    after = step(parse_function(given), Options(**options))
    verify(after)
    for seed in range(rounds):
        (got_error, got), (want_error, want) = (_observe(function, seed, exact) for function in (after, before))
        assert got_error is want_error
        for ours, theirs in zip(got, want, strict=True):
            assert_same_value(ours, theirs, Tolerance.EXACT if exact else Tolerance.LOOSE)
    return after


def on_kernels(step):
    """A scheduling pass, for IR that is written without the kernels around its loops."""

    def run(function, options):
        return _KernelRemover().run(step(outline_kernels(function, options), options))

    return run


class _KernelRemover(Rewriter):
    def visit(self, op):
        return self.inline(op.body) if op.kind.name == "kernel" else self.copy(op)


def find(holder, name):
    """The ops of one kind in a function or an op, in program order."""
    return [op for op in holder.body.walk() if op.kind.name == name]


def _text(function, locations):
    for op in function.body.walk():
        op.attrs = {key: value for key, value in op.attrs.items() if key not in NOTES}
    # Reading the text back orders the terms of index expressions by where their variables are defined.
    return format_function(parse_function(format_function(function)), locations=locations)


def _observe(function, seed, exact):
    """The class of the error if there is one, then the results and the arguments as they are left."""
    arguments = _arguments(function, seed, exact)
    try:
        return None, [*(interpret(function, arguments) or ()), *arguments]
    except (IndexError, ValueError, ArithmeticError) as error:
        if type(error).__name__ not in {op.attrs.get("error") for op in find(function, "check")}:
            raise
        return type(error), arguments


def _arguments(function, seed, exact):
    rng, machine, params = np.random.default_rng(seed), Machine(Host()), function.body.args
    for param in params:
        if param.declared:
            low, high = param.declared
            machine.values[param] = np.int64((high, low)[seed] if seed < 2 else rng.integers(low, high + 1))
        elif isinstance(param.type, ArrayType):
            shape = [machine.integer(param.type.shape[axis]) for axis in param.type.order]
            values = rng.choice(_samples(param.type.element.dtype, exact), shape)
            machine.values[param] = values.transpose(np.argsort(param.type.order))
        else:
            machine.values[param] = rng.choice(_samples(param.scalar.dtype, exact))
    for first, second in function.attrs.get("overlaps", ()):  # vectors of one length, an element apart
        memory = np.append(machine.values[params[first]], machine.values[params[second]][:1])
        machine.values[params[first]], machine.values[params[second]] = memory[:-1], memory[1:]
    return [machine.values[param] for param in params]


def _samples(dtype, exact):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        return np.array([0, 1, 2, 3, 5, np.iinfo(dtype).max, np.iinfo(dtype).min, -(dtype.kind == "i")], dtype)
    limits = np.finfo(dtype)
    edges = [np.nan, np.inf, -np.inf, -0.0, limits.max, limits.smallest_subnormal]
    return np.array([0, 1, 0.1, -2.5, 7, 1 / 3, *edges * exact], dtype)
