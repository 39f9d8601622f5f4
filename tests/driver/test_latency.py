"""What keeps importing, compiling and calling quick, checked without a clock."""

import subprocess
import sys

import numpy as np
import pytest

import jitcore
from tests.support.compare import assert_same_call


def test_importing_the_package_loads_nothing_else_of_weight():
    script = "import sys, jitcore; print(*(x for x in sys.modules if x.startswith(('jitcore', 'numpy', 'llvmlite'))))"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert sorted(loaded) == ["jitcore", "jitcore.utils", "jitcore.utils.locks"]


class Amplifier:
    gain = 2.0

    @jitcore.jit(strict=True)
    def apply(self, a, scale=1.0, *, offset=1.0):
        return a * self.gain * scale + offset


@pytest.mark.parametrize(("args", "keywords"), [((), {}), ((3.0,), {}), ((), {"offset": 3.0, "scale": 2.0})])
def test_a_later_call_of_a_method_with_defaults_or_keywords_runs_no_python(args, keywords):
    method, a, frames = Amplifier().apply, np.arange(16.0), []
    method(a, *args, **keywords)
    before = sys.getprofile()
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame.f_code.co_name))
    result = method(a, *args, **keywords)
    sys.setprofile(before)
    assert not frames and np.array_equal(result, method.__wrapped__(a, *args, **keywords))


def test_equal_threaded_loops_share_their_code():
    def repeated(x):
        for factor in (3, 3, 5):
            x[:] = np.cumsum(x % 7)[::-1] * factor

    compiled = jitcore.jit(repeated, strict=True)
    assert_same_call(compiled, repeated, lambda: (np.arange(10**6),))
    first, second, third = (k.llvm for k in compiled.explain(np.arange(10**6)).kernels if "multiply" in k.name)
    assert first == second != third and "jitcore_host" not in first
