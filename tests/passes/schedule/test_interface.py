"""`jit(schedule=...)`, and the schedule that `explain` prints."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import jitcore
from bench.cases import kernels, programs
from jitcore.api.jitted import Jitted
from jitcore.archive import file_format
from jitcore.driver.compiler import Compiler
from jitcore.passes.options import Options
from jitcore.passes.verbs import VERBS, parse_schedule
from jitcore.settings import Settings
from tests.passes.schedule.programs import PROGRAMS, matmul, ordered_sums
from tests.support.compare import Tolerance, assert_same_call
from tests.support.forced import thread_count

MANUAL = Path(__file__).parents[3] / "docs" / "schedules.md"
ROW_BY_ROW = """
fused_multiply_divide_add:
    reorder k j  # so that the innermost loop runs along rows
    vectorize j 8; parallel i
"""
_, matrices = PROGRAMS["matmul"]


def steps_in(report):
    return {label: list(map(str, steps)) for label, steps in parse_schedule(report.schedule).kernels}


@pytest.mark.parametrize("case", kernels.KERNELS + programs.PROGRAMS, ids=lambda case: case.name)
def test_the_printed_schedule_gives_the_same_program(case):
    arguments = case.arguments(0.05)

    def explain(schedule):
        options = Options(schedule=parse_schedule(schedule), thread_threshold=1000)  # so that small sizes get threads
        return Jitted(case.fn, Settings(options=options)).explain(*arguments)

    automatic = explain("")
    given = explain(automatic.schedule)
    assert given.schedule == automatic.schedule
    assert [kernel.llvm for kernel in given.kernels] == [kernel.llvm for kernel in automatic.kernels]


def test_named_kernels_follow_their_steps_and_the_others_are_automatic():
    def product_and_sum(a, b, c):
        matmul(a, b, c)
        return c[1:].sum()

    compiled = jitcore.jit(schedule=ROW_BY_ROW, strict=True)(product_and_sum)
    assert_same_call(compiled, product_and_sum, matrices)
    report, automatic = compiled.explain(*matrices()), jitcore.jit(product_and_sum).explain(*matrices())
    ours = {"fused_multiply_divide_add": ["reorder k j", "vectorize j 8", "parallel i"]}
    assert steps_in(report) == steps_in(automatic) | ours and steps_in(report)["fused_sum"]
    assert ["follows the schedule that was given" in kernel.notes for kernel in report.kernels] == [True, False]


def test_a_kernel_with_no_steps_stays_plain():
    (kernel,) = jitcore.jit(lambda x: x + 1, schedule="fused_add:").explain(np.ones(10**6)).kernels
    assert " x double>" not in kernel.llvm and "jc_parallel" not in kernel.llvm


def test_both_renderers_show_the_schedule():
    report = jitcore.jit(matmul).explain(*matrices())
    assert re.search(r"^    #     k: line \d+, 19 iterations, in order$", report.schedule, re.MULTILINE)
    assert report.schedule.rstrip() in str(report)
    assert json.dumps(report.schedule)[1:-1] in report._repr_html_()


def test_a_refusal_names_the_step_the_line_and_the_reason_even_without_strict():
    compiled = jitcore.jit(ordered_sums, schedule="\nfused_divide_add.2:\n  vectorize j 4")
    with pytest.raises(jitcore.CompileError) as refusal:
        compiled(np.ones((17, 20)))
    what, where, source, *loops = str(refusal.value).splitlines()
    assert what.startswith("cannot compile ordered_sums: cannot apply `vectorize j 4`, on line 3 of the schedule")
    assert "j runs in order" in what and "fastmath=True" in what
    assert re.search(r"programs.py:\d+, in ordered_sums", where) and "for j in range(a.shape[1])" in source
    assert "20 iterations, in order" in loops[-1]


def test_fastmath_lets_a_sum_be_vectorised():
    compiled = jitcore.jit(ordered_sums, fastmath=True, schedule="fused_divide_add.2: vectorize i 4")
    assert_same_call(compiled, ordered_sums, PROGRAMS["ordered_sums"][1], Tolerance.LOOSE)


def test_an_unknown_kernel_is_refused_with_those_that_exist():
    with pytest.raises(jitcore.CompileError, match=r"names a kernel fused_exp, but .* its kernels are fused_add$"):
        jitcore.jit(lambda x: x + 1, schedule="fused_exp:")(np.ones(9))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("split i 4", "a kernel's label and a colon must come first"),
        ("k:\nk:", "on line 2 of the schedule: each kernel must be named once"),
        ("two words:", "each kernel must be named once"),
        ("k: tile i 4", "the steps are split, merge"),
        ("k: split i", "it is written `split LOOP SIZE`"),
        ("k: split i 4 4", "it is written `split LOOP SIZE`"),
        ("k: split 4 i", "it is written `split LOOP SIZE`"),
        ("k: split i 2.5", "it is written `split LOOP SIZE`"),
        ("k: merge i", "it is written `merge LOOP LOOP...`"),
        ("k: vectorize i 4; split i 8", "it must come before `vectorize i 4`"),
    ],
)
def test_malformed_text_is_refused_at_once(text, message):
    with pytest.raises(jitcore.CompileError, match=re.escape(message)):
        jitcore.jit(schedule=text)


def test_a_schedule_must_be_text():
    with pytest.raises(TypeError, match="schedule must be text"):
        jitcore.jit(matmul, schedule=["split i 4"])


def test_any_number_of_threads_gives_the_same_bits():
    x, schedule = np.random.default_rng(0).normal(size=(90, 70)), "fused_sum: reorder j i; vectorize i 4; parallel j"
    options = Options(schedule=parse_schedule(schedule), thread_threshold=1)
    compiled, sums = Jitted(lambda x: x[1:, 1:].sum(), Settings(options=options)), set()
    for count in (1, 2, 5):
        with thread_count(count):
            sums.add(compiled(x))
    assert list(sums) == [pytest.approx(x[1:, 1:].sum())]


def test_the_cache_tells_steps_apart_but_not_comments(tmp_path, monkeypatch):
    monkeypatch.setenv("JITCORE_CACHE_DIR", str(tmp_path))
    lower, built = Compiler.lower, []
    monkeypatch.setattr(Compiler, "lower", lambda *args: built.append(args) or lower(*args))
    for text, count in [
        ("", 1),
        ("fused_add: unroll i 2", 2),
        ("# tuned\nfused_add:\n unroll  i 2", 2),
        ("fused_add:", 3),
    ]:
        assert jitcore.jit(lambda x: x + 1, schedule=text)(np.ones(9)).sum() == 18 and len(built) == count


def test_a_pickle_keeps_the_schedule():
    copy = pickle.loads(pickle.dumps(jitcore.jit(matmul, schedule=ROW_BY_ROW)))
    assert "reorder k j" in copy.explain(*matrices()).schedule


def saved_elsewhere(path, **changes):
    """An archive whose object code is of no use here, so that loading compiles it again."""
    jitcore.save(jitcore.jit(matmul, schedule=ROW_BY_ROW), path, *matrices())
    members = file_format.read(path)
    manifest = json.loads(members[file_format.MANIFEST]) | {"compiler": "another"} | changes
    file_format.write(path, {**members, file_format.MANIFEST: json.dumps(manifest).encode()})
    return path


def test_an_archive_keeps_the_schedule(tmp_path):
    loaded = jitcore.load(saved_elsewhere(tmp_path / "f.jit"))
    assert loaded._runner.archive.compiler().options.schedule == parse_schedule(ROW_BY_ROW)
    assert_same_call(loaded, matmul, matrices, Tolerance.EXACT)


def test_an_archive_outlives_a_schedule_that_no_longer_fits(tmp_path):
    with pytest.warns(UserWarning, match="scheduled automatically instead: .* no loop z"):
        loaded = jitcore.load(saved_elsewhere(tmp_path / "f.jit", schedule="fused_multiply_divide_add: split z 2"))
    assert_same_call(loaded, matmul, matrices, Tolerance.EXACT)


def test_the_manual_lists_every_step():
    assert all(f"`{transform.usage}`" in MANUAL.read_text() for transform in VERBS.values())
