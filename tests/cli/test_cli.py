"""The command line."""

import io
import subprocess
import sys

import pytest

from jitcore.cli import demo_programs, main
from jitcore.runtime.platform import systems

SOURCE = """\
import numpy as np
import jitcore
print("imported")
SIZE = 7
def layer(x, steps: int, scale=2.0):
    return np.tanh(x) * scale + steps
@jitcore.jit(size_optimizations=False)
def decorated(x):
    return x + 1
def reads(x):
    return open(np.exp(x) + 1)
strictly = jitcore.jit(reads, strict=True)
"""
IR = 'func "f"(%a: f32) {\n  %unused: f32 = add %a, %a\n  return %a <site=0>\n}\n'


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("JITCORE_CACHE_DIR", str(tmp_path / "cache"))
    files = {"cli_model.py": SOURCE, "broken.py": "1 / 0", "f.ir": IR, "bad.ir": IR.replace("add", "plus")}
    for name, text in files.items():
        (tmp_path / name).write_text(text)

    def command(line, status=0):
        assert main(line.split()) == status
        return capsys.readouterr()

    return command


def test_demo_checks_every_example_and_fills_the_cache(run):
    out = run("demo --quick").out
    assert out.count("matches NumPy") == len(demo_programs.EXAMPLES)
    assert f"See how: {systems.HOST.command_line([sys.executable])} -m jitcore explain" in out
    listed = {line.split()[-1] for line in run("cache list").out.splitlines()}
    assert listed >= {function.__name__ for function, _ in demo_programs.EXAMPLES.values()}
    assert run("cache clear").out.startswith("removed")
    assert ": 0 entries" in run("cache").out


def test_demo_fails_on_a_wrong_result(run, monkeypatch):
    monkeypatch.setattr("jitcore.jit", lambda function, strict: lambda x: function(x) * 1.001)
    assert "softmax did not match NumPy" in run("demo softmax --quick", 1).err


def test_explain_guesses_arguments_and_says_so(run, tmp_path):
    out, err = run("explain cli_model.py:layer --html report.html")
    assert "K1  fused_tanh_multiply_add" in out
    assert "assuming 'x=f64[512,512]' 'steps=8'" in err
    assert (tmp_path / "report.html").exists()


def test_explain_says_why_there_is_no_kernel(run):
    assert (
        "it ends in ValueError: operands could not be broadcast" in run("explain cli_model.py:layer f32[3] f32[4]").out
    )
    assert "only views and arithmetic on single numbers" in run("explain cli_model.py:layer 1.0 2").out


def test_explain_shows_what_is_left_to_python(run):
    out = run("explain cli_model.py:reads").out
    assert "P1  in Python: a call to open" in out and "K1  fused_exp_add" in out


@pytest.mark.parametrize(
    ("arguments", "parameter"),
    [
        ("layer f32[3,50] 1", "f32[3, 50]"),
        ("layer steps=1 x=int16[9]", "i16[9]"),
        ("layer *(rng.random((SIZE,5)).T,2)", "f64[5, 7] order[1, 0]"),
        ("layer f32[30] 1 --any-size", "f32[%0]"),
        ("decorated f32[30]", "f32[%0]"),
    ],
)
def test_explain_takes_types_and_expressions(run, arguments, parameter):
    assert parameter in run(f"explain cli_model.py:{arguments} --show trace").out.splitlines()[0]


def test_letters_that_the_output_cannot_encode_are_escaped(run, monkeypatch, tmp_path):
    (tmp_path / "greek.py").write_text("def θ(x):\n    return x + 1\n", encoding="utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="cp1252"))
    run("explain greek.py:θ f32[3]")
    assert rb"\u03b8" in sys.stdout.buffer.getvalue()


def test_explain_pipes_into_opt(run, monkeypatch):
    monkeypatch.setattr(
        sys, "stdin", io.StringIO(run("explain jitcore.cli.demo_programs:softmax f32[8,100] --show trace").out)
    )
    assert 'kernel <name="fused_max_subtract_exp_sum_divide"' in run("opt").out


def test_opt_runs_the_passes_it_is_given(run):
    assert run("opt f.ir --no-locations --passes cse,dce").out == 'func "f"(%0: f32) {\n  return %0 <site=0>\n}\n'
    assert "fuse_loops" in run("opt --list").out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("explain cli_model.py", "expected FILE.py:FUNCTION"),
        ("explain missing.py:f", "cannot read missing.py"),
        ("explain broken.py:f", "importing broken.py failed with ZeroDivisionError"),
        ("explain cli_model.py:lair", "it defines layer, decorated, reads"),
        ("explain cli_model.py:SIZE", "SIZE is not a function"),
        ("explain cli_model.py:layer f32[3]", "missing a required argument: 'steps'"),
        ("explain cli_model.py:layer f33[3] 1", "neither an array type"),
        ("explain cli_model.py:layer f32[3] 1 --show nothing", "there is no stage 'nothing'"),
        ("explain cli_model.py:layer f32[3] 1 --device abacus", "device must be"),
        ("explain cli_model.py:layer f32[3] 1 --html no/where.html", "cannot write no/where.html"),
        ("opt missing.ir", "cannot read missing.ir"),
        ("opt bad.ir", "bad.ir:2: 'plus' is not an op"),
        ("opt f.ir --passes dec", "did you mean dce?"),
        ("demo nothing", "there is no example 'nothing'"),
    ],
)
def test_bad_input_gives_one_line(run, line, message):
    [error] = run(line, 2).err.removeprefix("imported\n").splitlines()
    assert message in error


def test_a_function_that_cannot_be_compiled_fails(run):
    assert "cannot compile reads" in run("explain cli_model.py:strictly", 1).err


def test_info_runs_as_a_module():
    info = subprocess.run([sys.executable, "-m", "jitcore", "info"], capture_output=True, text=True, check=True)
    assert "-bit vectors" in info.stdout
