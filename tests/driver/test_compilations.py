"""How many programs a function needs, and the switches that change them."""

import numpy as np
import pytest

import jitcore
from bench.cases import fields, kernels, programs
from jitcore.api.jitted import Jitted
from jitcore.driver.programs import compiler_for
from jitcore.ir.text.parser import parse_function
from jitcore.ir.text.printer import format_function
from jitcore.ir.verifier import verify
from jitcore.runtime.program import objects_of
from jitcore.settings import Settings
from jitcore.toolchain import target
from jitcore.trace.boundary.size_policy import SizeHistory
from jitcore.trace.tracer import trace


def centre(x, row):
    return x - x.mean(axis=1, keepdims=True) * row


@pytest.mark.parametrize(("size_optimizations", "most"), [(True, 4), (False, 1)])
def test_forty_shapes(size_optimizations, most):
    compiled, rng = jitcore.jit(centre, strict=True, size_optimizations=size_optimizations), np.random.default_rng(0)
    for shape in [(n, m) for n in (5, 3, 64, 2, 17, 200, 9, 33) for m in (3, 4, 70, 2, 16)]:
        x, row = rng.random(shape), rng.random(shape[1])
        np.testing.assert_allclose(compiled(x, row), centre(x, row), atol=1e-14)
    assert 1 <= compiled.compilations <= most


def test_the_values_of_numbers_do_not_matter_but_dtypes_do():
    compiled = jitcore.jit(lambda x, k: x * k, strict=True)
    assert [compiled(np.ones(3), k)[0] for k in (0.0, 1.0, 2.5)] == [0, 1, 2.5] and compiled.compilations == 1
    assert compiled(np.ones(3, np.float32), 2.0).dtype == np.float32 and compiled.compilations == 2


def test_ten_million_iterations_give_the_same_program_as_ten():
    def relax(x, steps):
        for _ in range(steps):
            x = x * 0.5 + 1
        return x

    few, many = (jitcore.jit(relax).explain(np.ones(50), steps).stages for steps in (10, 10_000_000))
    assert few == many


def test_dump_writes_every_stage_down_to_assembly(tmp_path, monkeypatch):
    monkeypatch.setenv("JITCORE_DUMP", str(tmp_path / "dump"))
    compiled, args = jitcore.jit(centre, strict=True), (np.ones((3, 40)), np.ones(40))
    compiled(*args)
    *stages, llvm, assembly = sorted((tmp_path / "dump").iterdir())
    names = [stage.name for stage in compiled.explain(*args).stages]
    assert [path.stem.rpartition("-")[2] for path in stages] == names
    for path in stages:
        verify(parse_function(path.read_text()))
    assert "define" in llvm.read_text() and ".text" in assembly.read_text()


def test_a_dump_directory_that_cannot_be_made_is_reported(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("JITCORE_DUMP", str(tmp_path / "file" / "dump"))
    with pytest.raises(OSError, match="JITCORE_DUMP"):
        jitcore.jit(centre)(np.ones((3, 4)), np.ones(4))


@pytest.mark.parametrize(("setting", "compilations"), [("1", 0), ("0", 1), ("", 1)])
def test_disable(setting, compilations, monkeypatch):
    monkeypatch.setenv("JITCORE_DISABLE", setting)
    compiled = jitcore.jit(lambda x: x + 1, strict=True)
    assert compiled(np.ones(2)).tolist() == [2, 2] and compiled.compilations == compilations


TARGETS = {"avx2": (target.AVX2, "ymm"), "avx512": (target.AVX512, "zmm"), "aarch64": (target.AARCH64, ".2d")}
CASES = kernels.KERNELS + programs.PROGRAMS + fields.PROGRAMS
ELF_MACHINES = {"x86_64": 62, "aarch64": 183}


@pytest.mark.parametrize("name", TARGETS)
def test_a_kernel_uses_the_widest_registers(name):
    machine, register = TARGETS[name]
    (kernel,) = Jitted(lambda x: np.exp(x) + 1, Settings(target=machine)).explain(np.ones(10**6)).kernels
    assert register in kernel.assembly


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_case_compiles_for_every_processor(case):
    traced = format_function(trace(case.fn, case.arguments(0.02), {}, SizeHistory(enabled=True)).function)
    for machine, _ in TARGETS.values():
        compiler = compiler_for(Settings(target=machine))
        code = compiler.assemble(compiler.lower(parse_function(traced))[1])
        kinds = {int.from_bytes(part[18:20], "little") for part in objects_of(code)}
        assert kinds == {ELF_MACHINES[machine.architecture]}
