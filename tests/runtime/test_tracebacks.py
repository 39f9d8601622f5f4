"""An error shows the user's own frames, live and after loading."""

import linecache
import re
import runpy
import traceback

import numpy as np
import pytest

import jitcore

SOURCE = """\
def inner(é, b):
    return 2 * (é + b)

def middle(a, b):
    return inner(a * 2, b) - 1

def outer(a, b):
    return abs(middle(a, b))
"""
THREE, FOUR = np.ones(3), np.ones(4)


@pytest.fixture
def source(tmp_path):
    (tmp_path / "chain.py").write_text(SOURCE, encoding="utf-8")
    return tmp_path / "chain.py"


def test_live_errors_pass_through_the_inlined_frames_and_no_others(source):
    outer = runpy.run_path(str(source))["outer"]

    def frames(function):
        with pytest.raises(ValueError, match="could not be broadcast") as raised:
            function(THREE, FOUR)
        return [(f.filename, f.name, f.lineno, f.colno, f.end_colno) for f in traceback.extract_tb(raised.tb)]

    compiled = jitcore.jit(outer, strict=True)
    assert frames(compiled) == frames(compiled) == frames(outer)


def test_a_loaded_program_shows_both_tracebacks_without_its_source(source, tmp_path):
    jitcore.save(runpy.run_path(str(source))["outer"], tmp_path / "chain.jit", THREE, THREE)
    source.unlink()
    linecache.clearcache()
    with pytest.raises(ValueError) as raised:
        jitcore.load(tmp_path / "chain.jit")(THREE, FOUR)
    _, serialized, original = re.split(
        r".*(?:serialized|original) code \(most recent call last\):\n", str(raised.value)
    )
    assert raised.type is ValueError
    assert re.findall(r'program\.ir", line \d+, in (\w+)\n.*\n +~+ <--- HERE', serialized) == [
        "outer",
        "middle",
        "inner",
    ]
    assert serialized.splitlines()[-2].split()[0] == "check"
    assert original.replace(str(source), "chain.py").splitlines() == [
        '  File "chain.py", line 8, in outer',
        "    return abs(middle(a, b))",
        "               ~~~~~~~~~~~~ <--- HERE",
        '  File "chain.py", line 5, in middle',
        "    return inner(a * 2, b) - 1",
        "           ~~~~~~~~~~~~~~~ <--- HERE",
        '  File "chain.py", line 2, in inner',
        "    return 2 * (é + b)",
        "                ~~~~~ <--- HERE",
        "ValueError: operands could not be broadcast together with shapes (3,) (4,)",
    ]


class Diverged(ArithmeticError):
    pass


def fails(x, how):
    if how == 1:
        raise Diverged(f"at {x[0]}")
    if how == 2:
        raise KeyError("missing")
    if how == 3:
        return np.linalg.inv(np.zeros((2, 2)) * x[0])[0, 0]
    return x[how]


@pytest.mark.parametrize("how", [1, 2, 3, 4])
def test_a_loaded_program_raises_the_same_type_and_ends_with_the_message(tmp_path, how):
    jitcore.save(fails, tmp_path / "fails.jit", THREE, 0)
    with pytest.raises(Exception) as expected:
        fails(THREE, how)
    with pytest.raises(expected.type) as raised:
        jitcore.load(tmp_path / "fails.jit")(THREE, how)
    assert str(raised.value).splitlines()[-1] == f"{expected.type.__name__}: {expected.value}"
