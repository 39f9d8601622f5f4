"""Source files as people save them, and functions that have no source at all."""

import importlib.util
import linecache
import py_compile
import sys
import textwrap
import types
import zipfile
import zipimport

import numpy as np
import pytest

import jitcore
from jitcore.trace.source.definitions import definition_of
from jitcore.trace.tracer import Refused
from tests.support.interpreted import interpreted
from tests.trace.python.checking import M, X, check

# The branch makes it a function that only its source can compile.
PROGRAM = (
    "def f(x):\n    größe = 'é'; n = 0\n    for v in x:\n        if v > 0:\n            n += 1\n    return n, größe\n"
)
FILES = {
    "crlf": PROGRAM.replace("\n", "\r\n").encode(),
    "cr": PROGRAM.replace("\n", "\r").encode(),
    "bom": PROGRAM.encode("utf-8-sig"),
    "latin-1": ("# coding: latin-1\n" + PROGRAM).encode("latin-1"),
    "tabs": PROGRAM.replace("    ", "\t").encode(),
    "other line ends": ("\f\n# a\u2028b\n" + PROGRAM).encode(),
    "no final newline": PROGRAM.rstrip().encode(),
    "future": ("from __future__ import annotations\n" + PROGRAM.replace("(x)", "(x: T) -> U")).encode(),
}


def load(spec):
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def load_file(path):
    return load(importlib.util.spec_from_file_location("example", path))


def without_source(text, **namespace):
    namespace |= {"np": np}
    exec(compile(textwrap.dedent(text), "<nowhere>", "exec"), namespace)
    return namespace["f"]


@pytest.mark.parametrize("name", FILES)
def test_files(name, tmp_path):
    (tmp_path / "example.py").write_bytes(FILES[name])
    assert definition_of(load_file(tmp_path / "example.py").f)


@pytest.mark.parametrize("name", ["crlf", "bom", "latin-1", "other line ends"])
def test_zip_imports(name, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("example.py", FILES[name])
    check(load(zipimport.zipimporter(str(tmp_path / "a.zip")).find_spec("example")).f, X)


def test_lambdas_on_one_line():
    one, two, make = lambda x: x if x > 0 else 1, lambda x: x if x > 0 else 2, lambda: lambda x: x if x > 0 else 3
    three, four, five = lambda x: 4, lambda x: 5, lambda x, f=lambda y: y or 6: f(x + 1)
    for fn in (one, two, make(), three, four, five):
        assert definition_of(fn)
        check(fn, -1)


def test_a_cell_that_was_run_again(monkeypatch):
    functions = []
    for k in (1, 2):
        text = f"import math\ndef f(x):\n    return math.sin(x) if x > 0 else {k}\n"
        monkeypatch.setitem(linecache.cache, "<cell>", (len(text), None, text.splitlines(True), "<cell>"))
        exec(compile(text, "<cell>", "exec"), namespace := {})
        functions.append(namespace["f"])
    check(functions[1], -1.0)
    assert definition_of(functions[0]) is None


def test_a_file_edited_since_import(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    path = tmp_path / "example.py"
    path.write_text("def f(x):\n    return x + 1\n")
    old = load_file(path).f
    linecache.getlines(str(path))
    path.write_text("def f(x):\n    return x - 1\n")
    assert definition_of(load_file(path).f)
    linecache.checkcache()
    assert definition_of(old) is None
    check(old, X)


def test_bytecode_only(tmp_path):
    (tmp_path / "example.py").write_text("def f(x):\n    return x * 2\n")
    py_compile.compile(tmp_path / "example.py", tmp_path / "example.pyc")
    (tmp_path / "example.py").unlink()
    check(load_file(tmp_path / "example.pyc").f, X)


def test_array_code_without_source():
    fn = without_source("""
        WEIGHTS = [0.25, 0.5]
        def norm(x, axis=-1, *, eps=1e-9):
            return x / (np.sqrt((x * x).sum(axis=axis, keepdims=True)) + eps)
        def make(scale):
            def f(m, state, log, out=None):
                rows, columns = m.shape
                y = norm(m) * scale if out is None and m.dtype == np.float64 else out
                for k, w in enumerate(WEIGHTS):
                    y[k, 1:] += w * m[k, :-1]
                for _ in range(3):
                    m *= 0.5
                state.n += 1
                log.append(-y[0, 0])
                print(rows, isinstance(m, np.ndarray), type(rows) == int)
                parts = [y[:, k] ** 2 for k in range(2)]
                return {"y": y.T, "sum": sum(p for p in parts), "all": np.stack(parts), "z": np.zeros(columns)}
            return f
        f = make(3.0)
    """)
    check(fn, M, types.SimpleNamespace(n=0), [])


@pytest.mark.parametrize(
    "body",
    [
        "return 1 if x[0] > 0 else 2",
        "try: return x[99]\n    except IndexError: return 0",
        "global n; n = 1",
        "return x is log",
        "for i in range(1000): x += 1",
        "while True: x += 1",
        "return f'{x[0]}'",
        "return '%s' % x[0]",
        "return list(map(lambda v: v, x))",
        "a = []; log.append(a); a.append(1)",
        "a = []; list.append(a, 1); return a",
        "raise ValueError(1)",
        "import os",
    ],
)
def test_what_proxies_cannot_see_is_refused_with_no_effect(body, capsys):
    fn, x, log = without_source(f"def f(x, log):\n    print(1); log.append(1); x[1] = 0\n    {body}"), X.copy(), []
    with pytest.raises(Refused):
        interpreted(fn)(x, log)
    assert (log, capsys.readouterr().out, x[1], "n" in fn.__globals__) == ([], "", X[1], False)


def test_a_function_from_a_timed_cell_of_a_notebook():
    cells = ["def f(n):\n    return n\n", "\ndef f(n):\n    while n % 7:\n        n += 1\n    return n\n%who\n"]
    history = [f"get_ipython().run_cell_magic('time', '', {cell!r})\n" for cell in (*cells, cells[0])]
    namespace = {"_ih": ["", *history]}
    exec(compile(cells[1].removesuffix("%who\n").lstrip(), "<timed exec>", "exec"), namespace)
    compiled = jitcore.jit(namespace["f"], strict=True)
    assert compiled(8) == 14
    assert "<%time in cell 2>" in (text := str(compiled.explain(8))) and "2 |     while n % 7:" in text
