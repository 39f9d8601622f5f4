"""Kernels that differ only in their arrays are scheduled once."""

import numpy as np
import pytest

from jitcore.ir.text.parser import parse_function
from jitcore.ir.text.printer import format_function
from jitcore.passes.cpu.autoschedule import vectorize
from jitcore.passes.cpu.pipeline import CPU_PIPELINE
from jitcore.passes.options import Options
from jitcore.passes.pipeline import run_passes
from jitcore.passes.schedule.match_kernels import match_kernels
from jitcore.passes.schedule.names import kernels_in
from jitcore.passes.verbs import parse_schedule
from jitcore.trace import tracer
from jitcore.trace.boundary.size_policy import SizeHistory

KERNEL = """kernel <name="k"> loc("add" "m.py":1) {
  forall 0, %n |%i_: i64| {
    %x_: f64 = load %a, %i_
    %y_: f64 = add %x_, f64(1.0)
    store %y_, %b, %i_
  }
}"""


def likes(*changes, attrs="", **options):
    """Of the kernel, and of a copy with each change."""
    kernels = (KERNEL.replace(*change).replace("_", str(k)) for k, change in enumerate([("", ""), *changes]))
    params = "%a: f64[9], %b: f64[9], %c: f64[9], %long: f64[99], %n: i64 in [0, 9], %m: i64 in [0, 9]"
    function = parse_function(f'func "f"({params}) {attrs} {{ {" ".join(kernels)} }}')
    return [kernel.attrs.get("like") for kernel in kernels_in(match_kernels(function, Options(**options)).body)]


def test_other_arrays_of_the_same_types_match():
    assert likes(("%a", "%c"), ("%b", "%c")) == [None, "k", "k"]


@pytest.mark.parametrize("change", [("%a", "%long"), ("%n", "%m"), ("1.0", "2.0"), ("%a", "%b")])
def test_other_types_numbers_and_dependences_do_not(change):
    assert likes(change, change) == [None, None, "k.2"]


def test_arrays_that_may_overlap_do_not_match_separate_ones():
    assert likes(("%a", "%c"), attrs="<overlaps=[[1, 2]]>") == [None, None]


@pytest.mark.parametrize(("label", "expected"), [("k", [None, None, "k.2"]), ("k.2", [None, None, "k"])])
def test_a_kernel_that_the_user_schedules_stands_alone(label, expected):
    assert likes(("", ""), ("", ""), schedule=parse_schedule(f"{label}: unroll i 2")) == expected


def network(x, layers):
    for weights in layers:
        x = np.flip(np.exp(x - x.max(axis=1, keepdims=True)) @ weights)
        x[:3, 0] = 0  # too short for vectors
    return x


def scheduled(monkeypatch, layers, passes):
    """The last IR, and for how many kernels the vectoriser has planned."""
    plans, choose = [], vectorize._choose
    with monkeypatch.context() as patch:
        patch.setattr(vectorize, "_choose", lambda scope: plans.append(scope) or choose(scope))
        arguments = np.ones((8, 200)), [np.ones((200, 200)).T for _ in range(layers)]
        function = run_passes(tracer.trace(network, arguments, {}, SizeHistory(True)).function, passes, Options())
    for kernel in kernels_in(function.body):
        kernel.attrs.pop("like", None)
    return format_function(function), len(plans)


def test_more_layers_need_no_more_planning_and_get_the_same_code(monkeypatch):
    few, many = (scheduled(monkeypatch, layers, CPU_PIPELINE) for layers in (2, 4))
    text, plans = scheduled(monkeypatch, 4, [step for step in CPU_PIPELINE if step is not match_kernels])
    assert many == (text, few[1]) and plans > few[1]
    assert text.count("scalar=") >= 4
