"""threadpoolctl limits our threads."""

import subprocess
import sys

import pytest

pytest.importorskip("threadpoolctl", reason="pip install threadpoolctl")

LIMIT = """
jitcore.set_num_threads(3)
assert [x["num_threads"] for x in threadpoolctl.threadpool_info() if x["user_api"] == "jitcore"] == [3]
with threadpoolctl.threadpool_limits(1):
    assert jitcore.get_num_threads() == 1
with threadpoolctl.threadpool_limits(1, user_api="blas"):
    assert jitcore.get_num_threads() == 3
"""


@pytest.mark.parametrize(
    "imports",
    [
        "import threadpoolctl, jitcore; jitcore.jit",
        "import sys, jitcore; jitcore.jit; assert 'threadpoolctl' not in sys.modules; import threadpoolctl",
    ],
)
def test_in_either_order_of_imports(imports):
    subprocess.run([sys.executable, "-c", imports + LIMIT], check=True)
