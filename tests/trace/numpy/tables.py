"""Turns tables of NumPy expressions into tests.

A table is text. Each line is an expression, or statements joined by `;` that may end in one, over the arrays and
numbers of `ARGUMENTS`. It is compiled as one function, and compared with NumPy in all that a caller can see.
"""

import ast
import itertools
import linecache
import warnings

import numpy as np
import pytest

import jitcore
from jitcore.ir import ops
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.tracer import trace
from tests.support.compare import Tolerance, assert_same_call, observe

_numbers = itertools.count()


def _ramp(*shape, dtype=float):
    """Distinct values of both signs, in no order."""
    count = int(np.prod(shape))
    values = np.random.default_rng(count).permutation(count) - count // 3
    return (values * 0.75 + 0.125 if np.dtype(dtype).kind in "fc" else values).astype(dtype).reshape(shape)


def _read_only():
    array = _ramp(3, 4)
    array.flags.writeable = False
    return array


ARGUMENTS = {
    "v": lambda: _ramp(6),
    "w": lambda: _ramp(4),
    "v3": lambda: _ramp(3),
    "one": lambda: np.array([2.5]),
    "none": lambda: np.zeros(0),
    "rising": lambda: np.array([-1.0, 0.125, 0.125, 2.0, 3.5]),
    "odd": lambda: np.array([[1.5, np.nan, -np.inf, -0.0], [np.nan, np.nan, 2.0, np.inf], [0.5, np.nan, -2.5, 7.0]]),
    "m": lambda: _ramp(3, 4),
    "sq": lambda: _ramp(3, 3),
    "row": lambda: _ramp(1, 4),
    "flat": lambda: np.zeros((0, 4)),
    "fo": lambda: np.asfortranarray(_ramp(3, 4)),
    "gaps": lambda: _ramp(6, 9)[::2, 1::2],
    "crop": lambda: _ramp(3, 6)[:, 1:5],
    "ro": _read_only,
    "t": lambda: _ramp(2, 3, 4),
    "last": lambda: _ramp(2, 4, 3).transpose(0, 2, 1),
    "d0": lambda: np.array(2.5),
    "f4": lambda: _ramp(3, 4, dtype="f4"),
    "f2": lambda: _ramp(3, 4, dtype="f2"),
    "z": lambda: _ramp(3, 4) + 1j * _ramp(4, 3).T.copy()[::-1],
    "i8": lambda: _ramp(3, 4, dtype="i8"),
    "i1": lambda: _ramp(3, 4, dtype="i1") * np.int8(15),
    "u1": lambda: _ramp(3, 4, dtype="u1"),
    "mask": lambda: _ramp(3, 4) > 1,
    "idx": lambda: np.array([2, 0, -1, 2]),
    "bins": lambda: np.array([1, 4, 1, 0, 2, 1], np.int32),
    "long": lambda: _ramp(100_003),
    "wide": lambda: _ramp(301, 259),
    "tall": lambda: _ramp(301, 259, dtype="f4").T,
    "keys": lambda: _ramp(100_003, dtype="i8") % 259,
    "n": lambda: 2,
    "neg": lambda: -1,
    "big": lambda: 300,
    "h": lambda: 0.3,
    "s4": lambda: np.float32(1.7),
}


def _parameters(line, arguments):
    return sorted({node.id for node in ast.walk(ast.parse(line)) if isinstance(node, ast.Name)} & arguments.keys())


def _definition(name, line, arguments):
    *statements, last = ast.parse(line).body
    body = [*statements, ast.Return(last.value) if isinstance(last, ast.Expr) else last]
    header = f"def {name}({', '.join(_parameters(line, arguments))}):\n"
    return header + "".join(f"    {ast.unparse(s)}\n" for s in body)


def program(line, arguments=ARGUMENTS):
    """The line as a function whose source can be found, and a builder of its arguments."""
    file, source = f"<line {next(_numbers)}>", _definition("line", line, arguments)
    namespace = {"np": np, "sliding_window_view": np.lib.stride_tricks.sliding_window_view}
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), namespace)
    return namespace["line"], lambda: tuple(arguments[name]() for name in _parameters(line, arguments))


def compare(line, size_optimizations, tolerance):
    """Assert that the line compiles with nothing left to NumPy, and behaves as it does there."""
    function, build = program(line)
    traced = trace(function, build(), {}, SizeHistory(size_optimizations)).function
    calls = {op.attrs["name"] for op in traced.body.walk() if isinstance(op.kind, ops.Call)}
    assert calls <= {"warn"}  # NumPy's ComplexWarning
    compiled = jitcore.jit(function, strict=True, size_optimizations=size_optimizations, cache=False)
    with warnings.catch_warnings(action="ignore"):
        assert_same_call(compiled, function, build, tolerance)


def fails_in_numpy(line):
    function, build = program(line)
    with warnings.catch_warnings(action="ignore"):
        return observe(function, build()).error is not None


def table(text, *, exact=True, raises=False, symbolic=True):
    """A test of each line, with static extents and, unless `symbolic` is cleared, with symbolic ones.

    `raises` is None for lines that only some versions of NumPy reject.
    """

    @pytest.mark.parametrize("extents", ["static", "symbolic"] if symbolic else ["static"])
    @pytest.mark.parametrize("line", [line.strip() for line in text.strip().splitlines()])
    def test(line, extents):
        # One mistake in a line would make both sides raise, and hide the rest of it.
        assert raises is None or fails_in_numpy(line) == raises
        compare(line, extents == "static", Tolerance.EXACT if exact else Tolerance.TIGHT)

    return test
