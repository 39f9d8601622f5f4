import ctypes

import pytest

from jitcore.runtime import program
from jitcore.runtime.platform.numpy_loops import sort_function
from tests.passes.routines.checking import library_calls
from tests.support.forced import thread_count


@pytest.fixture
def numpy_sorts(monkeypatch):
    """Compares a call with NumPy, and gives the length of each row that it had NumPy's own routine sort."""
    lengths, callbacks = [], []

    def spy(dtype, *, indirect, stable):
        prototype = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_size_t] * (3 + indirect))
        sort = prototype(sort_function(dtype, indirect=indirect, stable=stable))
        callbacks.append(prototype(lambda *args: lengths.append(args[-2]) or sort(*args)))
        return ctypes.cast(callbacks[-1], ctypes.c_void_p).value

    def run(compiled, function, *args):
        lengths.clear()
        assert library_calls(compiled, function, *args) == []
        return lengths.copy()

    monkeypatch.setattr(program, "sort_function", spy)
    with thread_count(1):
        yield run
