"""The self-check, and loading the support module."""

import ctypes
import functools

import numpy as np
import pytest

import jitcore
from jitcore.api import jitted
from jitcore.runtime.native import loader, support_module
from jitcore.runtime.platform import cpython_layout, numpy_loops, selfcheck


def test_there_are_no_problems():
    assert selfcheck.problems() == []


def test_a_moved_field_is_reported(monkeypatch):
    class PyArray(ctypes.Structure):
        _fields_ = (("inserted", ctypes.c_int64), *cpython_layout.PyArray._fields_)

    monkeypatch.setattr(cpython_layout, "PyArray", PyArray)
    assert "PyArray.data is not where jitcore expects it" in selfcheck.problems()


def test_an_untested_system_is_reported(monkeypatch):
    monkeypatch.setattr("sys.platform", "aix")
    assert selfcheck.problems() == ["jitcore runs on Linux, macOS and Windows, not on aix"]


def test_after_a_failed_check_functions_warn_once_and_run_as_python(monkeypatch):
    monkeypatch.setattr(selfcheck, "problems", lambda: ["a field has moved"])
    monkeypatch.setattr(jitted, "_platform_problems", functools.cache(jitted._platform_problems.__wrapped__))
    with pytest.warns(jitcore.FallbackWarning, match="a field has moved") as caught:
        functions = [jitcore.jit(lambda x, k=k: x + k) for k in range(2)]
        assert [f(1) for f in functions] == [1, 2]
    assert len(caught) == 1 and not any(f.compilations for f in functions)


def test_a_ufunc_loop_can_be_called():
    function, data = numpy_loops.ufunc_loop(np.matmul, np.dtype(np.float64))
    a, b, out = np.arange(6.0).reshape(2, 3), np.arange(12.0).reshape(3, 4), np.empty((2, 4))
    operands = [x.ctypes.data for x in (a, b, out)]
    arguments = [np.array(x) for x in (operands, [1, 2, 3, 4], [0, 0, 0, *a.strides, *b.strides, *out.strides])]
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)(function)(*(x.ctypes.data for x in arguments), data)
    np.testing.assert_array_equal(out, a @ b)
    with pytest.raises(LookupError, match="sin has no inner loop for int8"):
        numpy_loops.ufunc_loop(np.sin, np.dtype(np.int8))


def test_a_cache_spares_generating_the_module(monkeypatch):
    class Cache(dict):
        def put(self, key, code, name):
            self[key] = code

    cache = Cache()
    code = loader.object_code(cache)
    monkeypatch.delattr(support_module, "text")
    assert loader.object_code(cache) == code
