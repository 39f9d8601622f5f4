"""Every kernel leads back to the user's operations."""

import contextlib
import inspect
import re

import numpy as np
import pytest

import jitcore
from bench.cases import kernels, programs
from jitcore.ir import ops
from jitcore.ir.text.parser import parse_function
from jitcore.ir.verifier import InvalidIR, verify
from jitcore.passes.cpu.pipeline import CPU_PIPELINE
from jitcore.passes.lower.outline_kernels import outline_kernels
from jitcore.passes.options import Options
from jitcore.passes.pipeline import run_passes
from jitcore.trace import tracer
from jitcore.trace.boundary.size_policy import SizeHistory
from tests.programs import semantics

X = np.ones((40, 40))
TO_KERNELS = CPU_PIPELINE[: CPU_PIPELINE.index(outline_kernels) + 1]
CALLS = {
    kernels: [(case.fn, lambda case=case: case.arguments(0.01)) for case in kernels.KERNELS],
    programs: [(case.fn, lambda case=case: case.arguments(0.01)) for case in programs.PROGRAMS],
    semantics: [(fn, calls[0]) for fn, calls in semantics.CASES],
}


@pytest.mark.parametrize("module", CALLS, ids=lambda module: module.__name__)
def test_every_kernel_has_a_name_and_origins_in_the_source(module):
    lines, seen = inspect.getsource(module).splitlines(), 0
    for fn, arguments in CALLS[module]:
        with contextlib.suppress(tracer.Refused):
            function = run_passes(tracer.trace(fn, arguments(), {}, SizeHistory(True)).function, TO_KERNELS, Options())
            for kernel in (op for op in function.body.walk() if op.kind is ops.KERNEL):
                seen += 1
                assert re.fullmatch(r"fused(_[A-Za-z0-9]+)+", kernel.attrs["name"]), fn
                assert kernel.loc, fn
                for frame in (frame for origin in kernel.loc for frame in origin.stack()):
                    assert frame.file == module.__file__, fn
                    assert frame.op and frame.function and lines[frame.line - 1].strip(), fn
    assert seen >= 17


def only_kernel(fn, *args):
    [kernel] = jitcore.jit(fn).explain(*args).kernels
    return kernel


def test_a_stored_producer_is_not_part_of_a_kernel():
    kernel = only_kernel(kernels.linear_relu, np.ones((200, 200)), np.ones((200, 200)), np.ones(200))
    assert kernel.name == "fused_add_maximum"
    assert {origin.op for origin in kernel.origins} == {"add", "maximum"}


def test_a_reduction_is_named_after_what_it_reduces():
    assert only_kernel(lambda a, b: np.sum(a * b), X, X).name == "fused_multiply_sum"


def test_a_decomposition_keeps_its_name_and_the_call_stack():
    def spread(x):
        return x.var(axis=1)

    def outer(x):
        return spread(x)

    [origin] = only_kernel(outer, X).origins
    assert origin.op == "var"
    assert [frame.function for frame in origin.stack()] == ["outer", "spread"]


def test_a_rewrite_points_at_all_that_it_matched():
    big = np.ones((200, 200))
    report = jitcore.jit(lambda z, x, y: z + x @ y).explain(big, big, big)
    [addmm] = [op for op in parse_function(report.stages[-1].ir).body.walk() if op.kind is ops.MATMUL]
    assert report.library_calls == ["addmm"]
    assert {origin.op for origin in addmm.loc} == {"add", "matmul"}


def test_the_verifier_rejects_an_op_with_no_origin():
    with pytest.raises(InvalidIR, match="has no origin"):
        verify(parse_function('func "f"() {\n return <site=0> loc()\n}'))
