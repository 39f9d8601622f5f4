"""Systems and processors unlike the one that runs the tests."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest

from jitcore.api.jitted import Jitted
from jitcore.runtime.platform.systems import cgroups
from jitcore.settings import Settings
from jitcore.toolchain import target
from tests.robustness.programs import PATIENCE
from tests.support.systems import IS_ARM, needs_linux

UNKNOWN_SYSTEM = """
import sys, warnings
import concurrent.futures.thread, cloudpickle, llvmlite.binding, numpy.random, platformdirs

sys.platform = "wasi"

import jitcore

for name in jitcore.__all__:
    getattr(jitcore, name)
with warnings.catch_warnings(record=True) as caught, jitcore.profile():
    f = jitcore.jit(lambda x: x + 1)
    print(f(1), f.submit(2).result(), jitcore.get_num_threads() > 0, *(x.category.__name__ for x in caught))
for needs_the_compiler in (lambda: f.explain(1), lambda: jitcore.save(f, "f.jit", 1)):
    try:
        needs_the_compiler()
    except jitcore.CompileError as error:
        print(error)
"""

# gevent gives each greenlet an identity of its own, the main thread's too.
LIKE_GEVENT = """
import signal, threading

threading.get_ident = lambda real=threading.get_ident: real() + 1
threading.main_thread()._ident += 1
import jitcore

@jitcore.jit(strict=True)
def count_to(stop):
    n = 1
    while n != stop:
        n = (n + 2) % 1001 | 1
    return n

first_user = threading.Thread(target=count_to, args=(3,))
first_user.start()
first_user.join()
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    count_to(0)
except KeyboardInterrupt:
    print("interrupted")
"""


def run_bare(script, folder):
    """What the script prints, in a process that has not imported jitcore."""
    (folder / "script.py").write_text(script)
    child = subprocess.run([sys.executable, "script.py"], cwd=folder, capture_output=True, text=True, timeout=PATIENCE)
    assert child.returncode == 0, child.stderr
    return child.stdout.strip()


def test_functions_run_as_plain_python_on_an_unknown_system(tmp_path):
    refusal = "jitcore runs on Linux, macOS and Windows, not on wasi"
    assert run_bare(UNKNOWN_SYSTEM, tmp_path).splitlines() == ["2 3 True FallbackWarning", refusal, refusal]


def test_functions_run_as_plain_python_where_llvm_cannot_be_loaded(tmp_path):
    (tmp_path / "llvmlite").mkdir()
    (tmp_path / "llvmlite/__init__.py").touch()
    (tmp_path / "llvmlite/binding.py").write_text("raise OSError('no such DLL')")
    script = "import sys, jitcore\nsys.stderr = sys.stdout\nprint([jitcore.jit(abs)(-k) for k in range(2)])"
    output = run_bare(script, tmp_path)
    assert output.count("LLVM cannot be loaded (no such DLL)") == 1 and output.endswith("[0, 1]")


def test_signals_are_seen_where_threading_is_patched(tmp_path):
    assert run_bare(LIKE_GEVENT, tmp_path) == "interrupted"


@pytest.mark.skipif(IS_ARM, reason="the code is for an old x86")
def test_float16_without_f16c():
    def convert(halves, singles):
        doubles = singles / np.float64(3)
        return halves.astype("f4"), halves.astype("f8"), halves * halves, singles.astype("f2"), doubles.astype("f2")

    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        ties = (halves[:-1].astype(np.float32) + halves[1:]) / 2
        beyond = np.array([65519.996, 65520, 65536, 1e38, 1e-45], np.float32)
        singles = np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), beyond, -beyond])
        expected = convert(halves, singles)
    oldest = dataclasses.replace(target.host(), cpu="x86-64", features="", vector_bits=128)
    for got, want in zip(Jitted(convert, Settings(strict=True, target=oldest))(halves, singles), expected, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)
        assert (np.signbit(got) == np.signbit(want))[~np.isnan(want)].all()


V1 = {"cpu.cfs_quota_us": "150000\n", "cpu.cfs_period_us": "100000\n"}


@needs_linux
@pytest.mark.parametrize(
    ("membership", "root", "kind", "files", "quotas"),
    [
        ("0::/pod/job", "/", "cgroup2 none rw", {"pod/job/cpu.max": "max 100", "pod/cpu.max": "250 100"}, [3]),
        ("3:cpuacct,cpu:/\n2:memory:/", "/", "cgroup cgroup rw,cpuacct,cpu", V1, [2]),
        ("3:cpu,cpuacct:/docker/a1/job", "/docker/a1", "cgroup cgroup rw,cpu", {f"job/{k}": V1[k] for k in V1}, [2]),
        ("3:cpu:/elsewhere", "/docker/a1", "cgroup cgroup rw,cpu", V1, [2]),
        ("3:cpu:/", "/", "cgroup cgroup rw,cpu", V1 | {"cpu.cfs_quota_us": "-1"}, []),
        ("3:cpu:/", "/", "cgroup cgroup rw,cpuset", V1, []),
    ],
)
def test_quotas_are_found_wherever_their_hierarchy_is_mounted(tmp_path, membership, root, kind, files, quotas):
    assert list(cgroups.cpu_quotas(tmp_path)) == []
    mounts = f"1 0 8:1 / / rw - ext4 /dev/sda rw\n2 1 0:9 {root} {tmp_path}/any\\040name rw shared:5 - {kind}\n"
    for name, text in {"cgroup": membership, "mountinfo": mounts, **{f"any name/{k}": files[k] for k in files}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(cgroups.cpu_quotas(tmp_path)) == quotas
