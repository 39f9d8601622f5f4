"""Functions for the robustness checks, and ways to run them in another process or from a generated file."""

import os
import runpy
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

import jitcore

LARGE = 1_000_000  # elements: enough for threads
PATIENCE = 120  # seconds after which a process is taken to hang
PRELUDE = "import numpy as np\nfrom tests.robustness.programs import *\n"


def jit(fn):
    return jitcore.jit(fn, strict=True)


def affine(a):
    return a * 3.0 + 1.0


def check_affine(compiled, size=LARGE, offset=0):
    a = np.arange(float(size)) + offset
    assert np.array_equal(compiled(a), affine(a))


def steps_to(stop):
    """The steps of a Lehmer generator up to `stop`. It never reaches 0."""
    x, steps = 1, 0
    while x != stop:
        x = x * 48271 % 2147483647
        steps += 1
    return steps


def check_steps(compiled, steps=1000):
    assert compiled(pow(48271, steps, 2147483647)) == steps


def start(script, folder, **environment):
    """A new interpreter in `folder` that runs the script, with this module's names defined."""
    path = os.pathsep.join([str(Path(__file__).parents[2]), str(folder), *filter(None, [os.environ.get("PYTHONPATH")])])
    return subprocess.Popen(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(script)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": path, "JITCORE_NUM_THREADS": "3", "OPENBLAS_NUM_THREADS": "1"} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process):
    """What the process printed. It must end well."""
    with process:
        try:
            output = process.communicate(timeout=PATIENCE)[0]
        finally:
            process.kill()
    assert process.returncode == 0, output
    return output.strip()


def run(script, folder, **environment):
    return finish(start(script, folder, **environment))


def load(path, source):
    """The function `f` of a new file."""
    path.write_text(source)
    namespace = runpy.run_path(str(path))
    namespace["f"].__globals__.update(namespace)
    return namespace["f"]


def long_function(statements):
    """The source of `f(a, x)`: scalar code with branches, and a statement on whole arrays now and then."""
    lines = ["def f(a, x):", "    b = a + 1.0"]
    for k in range(statements // 10):
        lines += [f"    x = x * 0.5 + a[{(k + j) % 16}] - {j / 8} * b[{j}]" for j in range(6)]
        lines += [f"    b[{k % 16}] = x / 1024", f"    if x > {-k}.0:", "        x -= 1.0", "    b = b * 0.5 + a"]
    return "\n".join([*lines, "    return b + x\n"])
