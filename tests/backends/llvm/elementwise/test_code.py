"""What the generated code needs, and how it behaves among other code."""

from __future__ import annotations

import functools
import re

import numpy as np
import pytest

from jitcore.backends.llvm.elementwise import Number, apply, cast, constant_power
from jitcore.toolchain.builder import Val
from jitcore.toolchain.target import AARCH64, AVX2, AVX512, Target, compile_assembly, new_machine, optimize
from tests.backends.llvm.elementwise.harness import (
    Body,
    Loops,
    assert_all,
    edge_values,
    evaluate,
    identical,
    join,
    operation,
    random_bits,
)
from tests.backends.llvm.elementwise.names import DTYPES, NAMES, signatures

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

NVPTX = Target("nvptx64-nvidia-cuda", "sm_70", "", 32)


@pytest.mark.parametrize(
    ("target", "lanes"), [(AVX2, 1), (AVX512, 16), (AARCH64, 4), (NVPTX, 1)], ids=["avx2", "avx512", "aarch64", "nvptx"]
)
def test_needs_no_library(target: Target, lanes: int) -> None:
    loops = Loops(target)
    for name in NAMES:
        for inputs, output in signatures(name):
            if inputs[0] in "?bIlefdD":
                loops.add(operation(name), inputs, output, lanes)
    for dtype in "fd":
        for body in (operation("erf"), operation("erfc"), functools.partial(constant_power, exponent=-1.5)):
            loops.add(body, dtype, dtype, lanes)
    for source in DTYPES:
        for output in DTYPES:
            if {source, output} & set("efd"):
                loops.add(functools.partial(cast, dtype=np.dtype(output)), source, output, lanes)
    assembly = compile_assembly(str(loops.module), target)
    called = re.findall(r"^\s+(?:callq|bl|call\.uni)\s+(?:\(\w+\),\s+)?(\S+)", assembly, re.MULTILINE)
    assert called, "the slow paths are real calls"
    assert [name for name in called if not name.startswith("math")] == []
    assert ".extern" not in assembly
    # In PTX these would be approximate, or free to be fused by the driver.
    assert not re.search(r"\.approx|div\.full|\s(add|sub|mul)\.f(32|64)", assembly)


@pytest.mark.parametrize("lanes", [2, 128])
@pytest.mark.parametrize("name", ["log", "sin", "remainder"])
def test_slow_paths_at_extreme_lane_counts(name: str, lanes: int) -> None:
    rng = np.random.default_rng(0)
    args = [random_bits(rng, "f", 1000) for _ in range(getattr(np, name).nin)]
    assert_all(identical(*(evaluate(operation(name), *args, lanes=n) for n in (1, lanes))), name, *args)


@pytest.mark.parametrize(("inline", "functions"), [(True, ["loop0"]), (False, ["loop0", "math_exp_v8f32"])])
def test_a_function_is_shared_or_gone(inline: bool, functions: list[str]) -> None:
    loops, exp = Loops(), operation("exp", inline=inline)
    loops.add(lambda x: exp(exp(x)), "f", "f", 8)
    module = optimize(str(loops.module), new_machine(AVX2))
    assert [fn.name for fn in module.functions if not fn.is_declaration] == functions


def text_under_fastmath(body: Body, dtypes: str) -> str:
    def with_flags(*args: Number) -> Number:
        (args[0] if isinstance(args[0], Val) else args[0].real).fn.float_flags = " reassoc"
        return body(*args)

    loops = Loops()
    loops.add(with_flags, dtypes, dtypes[0], 4)
    return str(loops.module)


@pytest.mark.parametrize(
    ("body", "dtypes"),
    [
        (operation("power"), "dd"),
        (operation("floor_divide"), "ii"),
        (operation("log"), "D"),
        (functools.partial(constant_power, exponent=-7), "d"),
    ],
)
def test_fastmath_stays_out_of_algorithms(body: Body, dtypes: str) -> None:
    assert "reassoc" not in text_under_fastmath(body, dtypes)


def test_fastmath_reaches_arithmetic() -> None:
    assert "fadd reassoc" in text_under_fastmath(lambda x: apply("add", [constant_power(x, 3), x]), "d")


@pytest.mark.parametrize("dtype", "bBiIlL")
@pytest.mark.parametrize("name", ["floor_divide", "remainder", "fmod", "power"])
def test_constant_integer_operands(name: str, dtype: str) -> None:
    info, loops = np.iinfo(dtype), Loops()
    lowest = 0 if name == "power" else info.min
    constants = [n for n in {0, 1, 2, 7, 8, info.max // 2 + 1, info.max, -1, -2, -7, info.min} if n >= lowest]

    def body(x: Val, n: int) -> Number:
        return apply(name, [x, x.fn.const(x.type.element, n).splat(x.type.lanes)])

    runs = [loops.add(functools.partial(body, n=n), dtype, dtype, 4) for n in constants]
    x = np.concatenate([edge_values(dtype), random_bits(np.random.default_rng(0), dtype, 500)])
    for n, run in zip(constants, runs, strict=True):
        assert_all(run(x) == getattr(np, name)(x, np.array(n, dtype)), n, x)
    assert not re.search(r"^\s+v?i?div", compile_assembly(str(loops.module), AVX2), re.MULTILINE)


def test_scalar_multiply_is_pythons_product() -> None:
    rng = np.random.default_rng(0)
    a, b = (join(*rng.normal(size=(2, 1000))) for _ in range(2))
    expected = [x * y for x, y in zip(a.tolist(), b.tolist(), strict=True)]
    assert evaluate(operation("scalar_multiply"), a, b).tolist() == expected


def test_an_unknown_operation_is_named() -> None:
    with pytest.raises(NotImplementedError, match="tanh is not implemented for complex numbers"):
        Loops().add(operation("tanh"), "D", "D", 1)
