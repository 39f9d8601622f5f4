"""Reports on functions that run partly in Python. A comment marks each line that a report must list."""

import functools
import inspect
import os
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import jitcore

X = np.linspace(0, 1, 50_000)
EFFECTS = []


def effect(value=None):
    EFFECTS.append(os.getcwd())  # python
    return value


def marked(*functions):
    sources = map(inspect.getsourcelines, functions)
    return sorted(k for lines, first in sources for k, line in enumerate(lines, first) if line.endswith("# python\n"))


def listed(report):
    assert {statement.file for statement in report.interpreted} == {__file__}
    return [statement.line for statement in report.interpreted]


def names(report):
    return [kernel.name.removeprefix("fused_") for kernel in report.kernels]


def several(x, n):
    y = np.exp(x) + 1
    effect()  # python
    for i in range(n):
        y *= 0.5
        if i % 1000 == 999:
            os.getpid()  # python
    with open(os.devnull):  # python
        y = np.sqrt(y) - 2
    return memoryview(np.sin(y) * y)  # python


def test_every_obstacle_is_listed_before_and_after_a_call():
    EFFECTS.clear()
    compiled = jitcore.jit(several)
    before = compiled.explain(X, 20)
    assert not EFFECTS and compiled.compilations == 0
    compiled(X, 20)
    after = compiled.explain(X, 20)
    assert len(EFFECTS) == 1
    for report in (before, after):
        assert listed(report) == marked(effect, several)
        assert names(report) == ["exp_add", "multiply", "sqrt_subtract", "sin_multiply"]
        assert report.library_calls == [] and "getcwd" in report.interpreted[0].reason
    assert "forecast" in str(before) and "forecast" not in str(after)
    assert re.search(r"P\d K4 +\d+ \|     return memoryview", str(after))
    assert after.stages[0].ir.count("func ") == 4 and '"K4"' in after._repr_html_().replace("&quot;", '"')


def viewed(x):
    return memoryview(np.exp(x) * 2)  # python


def on_unknown_values(x, rare):
    view = viewed(x)  # python
    y = np.asarray(view) * x + 1
    if rare.pop():
        os.getpid()  # python
        return y * y - y
    return np.tanh(x) + x


def test_what_follows_from_an_interpreted_statement_is_said_to_be_unseen():
    compiled, first = jitcore.jit(on_unknown_values), on_unknown_values.__code__.co_firstlineno
    report = compiled.explain(X, [0])
    assert listed(report) == marked(viewed, on_unknown_values)
    assert names(report) == ["exp_multiply", "tanh_add"]
    assert f"not seen: test_interpreted.py:{first + 2}, {first + 5}," in str(report)


def unreached(x, flags):
    y = np.exp(x) + 1
    if memoryview(flags)[0]:  # python
        os.getpid()  # python
        return y * y - y
    return y


def test_a_branch_that_no_call_has_taken():
    compiled, flags = jitcore.jit(unreached), bytearray(1)
    compiled(X, flags)
    report = compiled.explain(X, flags)
    assert listed(report) == marked(unreached) and names(report) == ["exp_add"]
    assert f"not seen: test_interpreted.py:{marked(unreached)[1] + 1}, since no call has got there" in str(report)
    flags[0] = 1
    compiled(X, flags)
    assert "not seen" not in str(report := compiled.explain(X, flags)) and len(report.kernels) == 2


def checked(function):
    @functools.wraps(function)
    def wrapper(*args):
        os.getpid()  # python
        return function(*args)  # python

    return wrapper


def chunks(x):
    for k in range(2):
        yield np.exp(x) * k  # python


def looks_at_its_frame(x):
    return locals()  # python


def carried(x, n):
    step = 1
    for _ in range(n):
        x = np.exp(x * step)
        step = os.getpid()  # python
    try:
        os.getppid()  # python
    except* OSError:
        pass
    return x


@pytest.mark.parametrize(
    ("function", "args", "lines", "remark"),
    [
        (checked(viewed), (X,), sorted(marked(checked) + marked(viewed)), "forecast"),
        (chunks, (X,), marked(chunks), "a `yield`"),
        (looks_at_its_frame, (X,), marked(looks_at_its_frame), "all of it runs as plain Python"),
        (carried, (X, 20), [marked(carried)[0], marked(carried)[1] - 1], "not seen"),
    ],
    ids=["decorated", "generator", "cannot be split", "unknown from the second iteration"],
)
def test_forecasts(function, args, lines, remark):
    report = jitcore.jit(function).explain(*args)
    assert listed(report) == lines and remark in str(report)
    assert "in Python" in report._repr_html_()


def test_a_function_that_compiles_whole_lists_nothing_and_strict_still_raises():
    assert jitcore.jit(lambda x: x + 1).explain(X).interpreted == []
    with pytest.raises(jitcore.CompileError, match="memoryview"):
        jitcore.jit(viewed, strict=True).explain(X)


def test_each_region_is_dumped(tmp_path, monkeypatch):
    monkeypatch.setenv("JITCORE_DUMP", str(tmp_path))
    jitcore.jit(unreached)(X, bytearray([1]))
    assert len(list(tmp_path.glob("unreached.*-trace.ir"))) == len(list(tmp_path.glob("unreached.*.s"))) == 2


LIBRARY = """\
def outer(x):
    return inner(x)
def inner(x):
    return x[True, ...]
"""


def test_messages_name_the_users_line_before_the_librarys(tmp_path):
    file = tmp_path / "site-packages" / "shapes" / "__init__.py"
    file.parent.mkdir(parents=True)
    file.write_text(LIBRARY)
    outer = runpy.run_path(str(file))["outer"]

    def mine(x):
        return outer(x)  # python

    (line,) = marked(mine)
    places = rf"{Path(__file__).name}:{line}, in mine\n.*\n.*__init__.py:4, in inner"
    with pytest.warns(jitcore.FallbackWarning, match=rf"a call into shapes, which leads to .*\n.*{places}") as caught:
        jitcore.jit(mine)(X[:3])
    assert (caught[0].filename, caught[0].lineno) == (__file__, line)
    assert "`if` statement" not in str(caught[0].message)  # that is advice for whoever can edit the line
    assert listed(jitcore.jit(mine).explain(X)) == [line]
    with pytest.raises(jitcore.CompileError, match="use an `if` statement"):
        jitcore.jit(outer, strict=True)(X)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: len(x), "len() of 'bytearray'"),
        (lambda x: x * 2, "the operator * on 'bytearray' and 'int'"),
        (lambda x: setattr(Path, "size", 1), "assigning to the attribute 'size' of the class Path"),
    ],
    ids=["len", "operator", "class"],
)
def test_a_refusal_names_what_the_user_wrote(function, message):
    with pytest.raises(jitcore.CompileError, match=f"it needs Python for {re.escape(message)}\n(.*\n)*  fix: without"):
        jitcore.jit(function, strict=True)(bytearray(3))
