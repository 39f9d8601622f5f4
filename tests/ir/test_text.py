"""The text form reads back as the same program, and text that is not IR is refused with its line."""

import contextlib
import re
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.cases import kernels, programs
from jitcore.ir import ops
from jitcore.ir.builder import Builder
from jitcore.ir.graph import Function, Region
from jitcore.ir.location import Origin
from jitcore.ir.text.parser import ParseError, parse_function
from jitcore.ir.text.printer import format_function
from jitcore.ir.types import SCALAR_TYPES
from jitcore.ir.values import const
from jitcore.ir.verifier import InvalidIR, verify
from jitcore.passes.cpu.pipeline import CPU_PIPELINE
from jitcore.passes.options import Options
from jitcore.passes.pipeline import run_passes
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.tracer import trace

EXAMPLE = """func "f"(%0: i64 in [0, 9], %1: f32[%0, 3] order[1, 0], %2: bool) <words=[2, 0, 6]> {
  %3: f32 = forall 0, %0 <combine=["add"]> loc("sum" "m.py":3:4:3:9 in "g" from "call" "m.py":8 in "f") |%4: i64| {
    %5: f32 = load %1, %0 - %4 - 1, 2 loc("sum" "m.py":3)
    %6: f32 = if %2 loc("where" "m.py":3, "sum" "m.py":4) {
      yield %5
    } {
      yield f32(-0.0)
    }
    yield %6
  }
  return %3 loc("return" "m.py":5)
}
"""


def test_every_piece_of_syntax_prints_as_it_was_read():
    assert format_function(parse_function(EXAMPLE)) == EXAMPLE


def words_by_line(text):
    """Terms print in the order in which their variables were made, which a pass that moves ops does not keep."""
    return [sorted(re.findall(r"[%\w.]+", line)) for line in text.splitlines()]


@pytest.mark.parametrize("case", kernels.KERNELS + programs.PROGRAMS, ids=lambda case: case.name)
def test_every_stage_reads_back(case):
    function = trace(case.fn, case.arguments(0.01), {}, SizeHistory(enabled=len(case.name) % 2 == 0)).function
    stages = {format_function(function)}
    run_passes(function, CPU_PIPELINE, Options(), lambda _, stage: stages.add(format_function(stage)))
    for text in stages:
        parsed = parse_function(text)
        verify(parsed)
        again = format_function(parsed)
        assert again == text or words_by_line(again) == words_by_line(text)


def returning(values, name="f", loc=(Origin("return", "m.py", 1),), **attrs):  # noqa: B008
    b = Builder(Region(), loc)
    b.emit(ops.RETURN, values, **attrs)
    return Function(name, b.region)


@given(st.text() | st.sampled_from(['") {\n return\n}', "// a comment", "\\", "%0", "\udc80", "C:\\new\\t.py"]))
def test_names_and_paths_stay_text(name):
    origin = Origin(name, name, 3, name, (1, 3, 5), Origin(name, name, 7, name))
    parsed = parse_function(format_function(returning([], name, (origin,), label=name)))
    (op,) = parsed.body.ops
    assert (parsed.name, op.loc, op.attrs) == (name, (origin,), {"label": name})


@pytest.mark.parametrize("type", SCALAR_TYPES.values(), ids=str)
def test_constants_keep_their_bits(type):
    if type.kind in "fc":
        limits = np.finfo(type.dtype)
        numbers = [np.nan, -np.nan, np.inf, -np.inf, -0.0, 0.1, limits.max, limits.smallest_subnormal]
        numbers = [complex(x, -x) for x in numbers] if type.kind == "c" else numbers
    else:
        numbers = [0, 1] if type.kind == "b" else [np.iinfo(type.dtype).min, np.iinfo(type.dtype).max]
    constants = [const(x, type) for x in numbers]

    def bits(x):
        return x.type, struct.pack("dd", x.value.real, x.value.imag) if type.kind in "fc" else x.value

    (op,) = parse_function(format_function(returning(constants))).body.ops
    assert list(map(bits, op.operands)) == list(map(bits, constants))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("%x: f64 = frobnicate", "'frobnicate' is not an op"),
        ("return %y", "'%y' is not a defined value"),
        ("%x: f80 = alloc", "'f80' is not a type"),
        ("%x: f64[2, 2] order[0, 0] = alloc", "each axis once"),
        ("%x: f64[2] strides[1, 1] = alloc", "one stride"),
        ("return c128(1.0)", "malformed c128 constant"),
        ("return i8(300)", "300"),
        ("loop {" * 5000, "nests? more than"),
    ],
    ids=lambda text: text[:20],
)
def test_an_error_names_its_line(line, message):
    with pytest.raises(ParseError, match=f"^bad.ir:2: .*{message}"):
        parse_function(f'func "f"() {{\n{line}\n}}', "bad.ir")


def test_damaged_text_is_refused_or_read_but_never_crashes_the_reader():
    tokens, rng = re.findall(r'"[^"]*"|%?\w+|\s+|.', EXAMPLE), np.random.default_rng(0)
    refused = 0
    for _ in range(1500):
        damaged = list(tokens)
        damaged[rng.integers(len(tokens))] = rng.choice([*tokens, "", "*", "-"])
        refused += 1
        with contextlib.suppress(ParseError, InvalidIR):
            verify(parse_function("".join(damaged)))
            refused -= 1
    assert 750 < refused < 1500
