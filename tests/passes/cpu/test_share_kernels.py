"""Kernels that differ only in their arrays get one body."""

import re

import numpy as np
import pytest

import jitcore
from jitcore.ir import ops
from jitcore.ir.interpreter import interpret
from jitcore.ir.location import Origin
from jitcore.ir.ops.subroutines import invocations
from jitcore.ir.text.parser import parse_function
from jitcore.ir.text.printer import format_function
from jitcore.ir.verifier import InvalidIR, verify
from jitcore.passes.cpu import share_kernels as sharing
from jitcore.passes.cpu.autoschedule import vectorize
from jitcore.passes.cpu.pipeline import CPU_PIPELINE
from jitcore.passes.cpu.share_kernels import share_kernels, unshare_kernels
from jitcore.passes.options import Options
from jitcore.passes.pipeline import run_passes
from jitcore.passes.simplify.dce import dce
from jitcore.passes.verbs import parse_schedule
from jitcore.trace import tracer
from jitcore.trace.boundary.size_policy import SizeHistory
from tests.support.compare import assert_same_call

KERNEL = """%r_: f64 = kernel <name="k"> loc("add" "m.py":1) {
  %s_: f64 = forall 0, %n <combine=["add"]> |%i_: i64| {
    %x_: f64 = load %a, %i_
    %y_: f64 = add %x_, f64(1.0)
    store %y_, %b, %i_
    yield %y_
  }
  yield %s_
}"""
PARAMS = "%a: f64[9], %b: f64[9], %c: f64[9], %long: f64[99], %n: i64 in [0, 9], %m: i64 in [0, 9], %p: bool"
SAME = ("", "")


@pytest.fixture(autouse=True)
def in_short_programs_too(monkeypatch):
    monkeypatch.setattr(sharing, "_LEAST_REPEATED", 1)


def program(*changes, attrs="", around="{} {} {}"):
    """The kernel, and a copy with each change."""
    kernels = (KERNEL.replace(*change).replace("_", str(k)) for k, change in enumerate([SAME, *changes]))
    function = parse_function(f'func "f"({PARAMS}) {attrs} {{ {around.format(*kernels)} }}')
    for op in function.body.walk():
        op.loc = op.loc if op.loc[0].file == "m.py" else (Origin("add", "m.py", 1),)
    return function


def callees(function, **options):
    verify(shared := share_kernels(function, Options(**options)))
    return {kernel.attrs["label"]: subroutine.attrs["label"] for kernel, subroutine in invocations(shared.body)}


def run(function):
    arrays = [np.arange(9.0) * k for k in (1, 2, 3)]
    return interpret(function, [*arrays, np.zeros(99), 7, 5, True]), [x.tolist() for x in arrays]


@pytest.mark.parametrize(
    "around", ["{} {} {} return %r0, %r2 <site=0>", "if %p {{ {} }} {{ {} }} {} return %r2 <site=0>"]
)
def test_kernels_on_other_arrays_of_the_same_types_share_a_body(around):
    plain, shared = (program(("%b", "%c"), ("%a", "%c"), around=around) for _ in range(2))
    assert callees(shared) == dict.fromkeys(["k", "k.2", "k.3"], "k.shared")
    assert sum(op.kind is ops.FORALL for op in dce(shared, Options()).body.walk()) == 1
    assert run(parse_function(format_function(shared))) == run(plain) == run(unshare_kernels(shared))


@pytest.mark.parametrize(
    "change",
    [("%a", "%long"), ("%n", "%m"), ("1.0", "2.0"), ("%a", "%b"), ("f64(1.0)", 'f64(1.0) loc("add" "m.py":2)')],
    ids=["type", "extent", "constant", "dependence", "line"],
)
def test_others_do_not(change):
    assert callees(program(change, change)) == {"k.2": "k.2.shared", "k.3": "k.2.shared"}


def test_nor_does_one_that_writes_what_it_may_read_under_another_name():
    assert list(callees(program(("%a", "%c"), SAME, attrs="<overlaps=[[1, 2]]>"))) == ["k", "k.3"]


def test_nor_those_that_may_raise():
    check = ("yield %y_", "check %p <site=0> yield %y_")
    assert not callees(program(check, check))


def test_nor_one_in_another_loop():
    assert list(callees(program(SAME, SAME, around="{} for 0, %m |%t: i64| {{ {} }} {}"))) == ["k", "k.3"]


def test_nor_one_that_the_user_schedules():
    assert list(callees(program(SAME, SAME), schedule=parse_schedule("k: unroll i 2"))) == ["k.2", "k.3"]


def test_nor_those_of_a_short_program(monkeypatch):
    monkeypatch.undo()
    assert not callees(program(SAME, SAME))


@pytest.mark.parametrize(
    ("change", "problem"), [(('callee="k', 'callee="j'), "not in scope"), (("invoke %0", "invoke %3"), "other types")]
)
def test_the_verifier_checks_each_invocation(change, problem):
    text = format_function(share_kernels(program(SAME, SAME), Options()))
    with pytest.raises(InvalidIR, match=problem):
        verify(parse_function(text.replace(*change)))


def network(x, layers):
    for weights in layers:
        x = np.flip(np.exp(x - x.max(axis=1, keepdims=True)) @ weights)
        x[:3, 0] = 0  # too short for vectors
    return x


def arguments(layers, width=200):
    rng = np.random.default_rng(0)
    return rng.random((8, width)), [rng.random((width, width)).T for _ in range(layers)]


def scheduled(monkeypatch, layers, passes):
    """The last IR with no subroutines, and for how many kernels with loops the vectoriser has planned."""
    plans, choose = [], vectorize._choose
    with monkeypatch.context() as patch:
        patch.setattr(vectorize, "_choose", lambda scope: plans.append(bool(scope.loops)) or choose(scope))
        traced = tracer.trace(network, arguments(layers), {}, SizeHistory(True))
        function = run_passes(traced.function, passes, Options())
    return format_function(unshare_kernels(function)), sum(plans)


def test_more_layers_need_no_more_planning_and_get_the_same_code(monkeypatch):
    few, many = (scheduled(monkeypatch, layers, CPU_PIPELINE) for layers in (2, 4))
    text, plans = scheduled(monkeypatch, 4, [step for step in CPU_PIPELINE if step is not share_kernels])
    assert many == (text, few[1]) and plans > few[1]


def test_results_reports_and_profiles_are_those_of_the_unshared_program(monkeypatch):
    def observed():
        compiled = jitcore.jit(network, strict=True, cache=False)
        assert_same_call(compiled, network, lambda: arguments(3, 40))
        with jitcore.profile() as profile:
            result = compiled(*arguments(3, 40))
        report = compiled.explain(*arguments(3, 40))
        kernels = sorted((row.name, row.line, row.calls, row.bytes) for row in profile.kernels)
        return (
            any("invoke" in stage.ir for stage in report.stages),
            result.tolist(),
            str(report),
            report.schedule,
            kernels,
        )

    is_shared, *shared = observed()
    monkeypatch.undo()
    assert is_shared and observed() == (False, *shared)


def blocks(x, layers):
    for up, down in layers:
        x = np.maximum(x @ up, 0) @ down
        x = np.flip(np.abs(x @ up) @ down)  # which ends the tile
        x = np.flip(np.maximum(x @ up, 0) @ down)
    return x


def test_equal_stages_of_different_kernels_are_compiled_once():
    def given():
        rng = np.random.default_rng(0)
        return rng.random((1024, 32)), [(rng.random((32, 64)), rng.random((64, 32))) for _ in range(3)]

    compiled = jitcore.jit(blocks, strict=True, cache=False)
    assert_same_call(compiled, blocks, given)
    codes = [kernel.llvm for kernel in compiled.explain(*given()).kernels]
    calls = [name for code in set(codes) for name in re.findall(r"call i32 (@stage\.\d+)", code)]
    assert len(set(calls)) < len(calls)
    assert all(f"define  i32 {name}(" in code for code in codes for name in re.findall(r"@stage\.\d+", code))


def test_a_gradient_does_not_copy_the_loops_that_redo_a_product_with_a_nan():
    def loss(x, weights):
        return np.tanh(x @ weights).sum()

    traced = tracer.trace(jitcore.grad(loss), (np.ones((64, 300)), np.ones((300, 64))), {}, SizeHistory(True))
    function = run_passes(traced.function, CPU_PIPELINE, Options())
    (redo,) = (op for op in function.body.walk() if op.kind is ops.KERNEL and "rare" in op.attrs)
    assert {step.split()[0] for step in redo.attrs["steps"]} == {"vectorize", "parallel"}
