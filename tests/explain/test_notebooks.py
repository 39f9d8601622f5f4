"""Reports, profiles and errors name a notebook's cell as IPython's tracebacks do."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import jitcore


def double(x):
    return x * 2


@pytest.fixture(autouse=True)
def _this_file_is_a_cell(monkeypatch):
    compiler = SimpleNamespace(format_code_name={__file__: ("Cell", "In[7]")}.get)
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: SimpleNamespace(compile=compiler)))


def test_a_report():
    report = jitcore.jit(double).explain(np.ones(100))
    assert "\nIn[7]\n" in str(report) and "In[7]:13: multiply" in str(report) and "In[7]" in report._repr_html_()


def test_a_profile():
    with jitcore.profile() as p:
        jitcore.jit(double)(np.ones(100))
    assert "In[7]:13  return x * 2" in str(p)


def test_an_error():
    with pytest.raises(jitcore.CompileError, match=r"In\[7\]:13, in double"):
        jitcore.jit(double, strict=True)(np.ones(3, object))
