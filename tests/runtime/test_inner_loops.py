"""An error in one of NumPy's inner loops ends the call."""

import subprocess
import sys

import numpy as np
import pytest

from tests.support.systems import needs_linux, needs_real_process

PROGRAM = """
import resource
import numpy as np
import jitcore

product = jitcore.jit(lambda a, b: (a @ b)[0, 0], strict=True)
product(np.ones((300, 300)), np.ones((300, 300)))  # the first check finds where a thread keeps its exception
n = 40_000
hankel, ones = np.lib.stride_tricks.sliding_window_view(np.ones(2 * n - 1), n), np.ones((n, 16))
resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))
try:
    print(product(hankel, ones))
except MemoryError:
    print("MemoryError", product(np.ones((300, 300)), np.ones((300, 300))))
"""


@needs_linux
@needs_real_process
@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.3.0", reason="older loops copy nothing")
def test_a_product_that_cannot_copy_its_operand_raises():
    run = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True)
    assert run.stdout == "MemoryError 300.0\n"
